// The gallery's operators at small, odd sizes, against plain loops in fp64.
#include <cmath>
#include <fstream>
#include <numeric>

#include "bench/production/full_size.h"
#include "tests/support/indices.h"
#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using namespace production;
using Names = std::vector<std::string>;
using Element = std::function<double(const Sizes&)>;

constexpr double kFloatError = 1e-5;

Layout layout_of(const Array& array) {
  Layout order(array.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return array.strides()[a] > array.strides()[b]; });
  return order;
}

Tensor declared(const Array& array, int& place) {
  return placeholder("x" + std::to_string(place++), shape_of(array.shape()), array.type(),
                     layout_of(array));
}

int declared(int constant, int& /*place*/) {
  return constant;
}

class Gallery : public OnEachTarget {
 protected:
  /// `function`, built for these constants and for arrays like these, named x0, x1 and so on.
  template <typename Function, typename... Inputs>
  static Module module_of(Function function, const Names& outputs, const Inputs&... inputs) {
    int place = 0;
    const std::tuple tensors{declared(inputs, place)...};
    const Signature signature = std::apply(
        [&](const auto&... each) { return signature_of(function, outputs, each...); }, tensors);
    return built(signature.schedule(), signature.arguments);
  }

  template <typename Function, typename... Inputs>
  static Arrays run(Function function, const Names& outputs, const Inputs&... inputs) {
    std::vector<Value> arrays{inputs...};
    while (!arrays.back().array) arrays.pop_back();  // the constants come last
    return module_of(function, outputs, inputs...).run(arrays);
  }
};
INSTANTIATE_TEST_SUITE_P(, Gallery,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

double at(const Array& array, const Sizes& index) {
  return array.get(position_of(index, array.shape()));
}

double at_or_zero(const Array& array, const Sizes& index) {
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= array.shape()[axis]) return 0;
  }
  return at(array, index);
}

int64_t index_at(const Array& array, int64_t position) {
  return static_cast<int64_t>(array.get(position));
}

double sum_of(int64_t count, const std::function<double(int64_t)>& term) {
  double sum = 0;
  for (int64_t k = 0; k < count; ++k) sum += term(k);
  return sum;
}

double exact_silu(double v) {
  return v / (1 + std::exp(-v));
}

/// Whether `got` has this type and shape, and holds `exact`, rounded once.
::testing::AssertionResult holds(const Array& got, Type type, const Sizes& shape,
                                 const Element& exact) {
  if (got.type() != type) return ::testing::AssertionFailure() << "it is " << type_name(got.type());
  return close_to(got, tabulate(f64, shape, exact), type == bf16 ? kOneRounding : kFloatError,
                  kFloatError);
}

::testing::AssertionResult holds(const Array& got, const Array& like, const Element& exact) {
  return holds(got, like.type(), like.shape(), exact);
}

// A row's 1 / sqrt(mean((x - centre)^2) + epsilon).
double inverse_spread(const Array& x, int64_t row, double centre, double epsilon) {
  const int64_t width = x.shape()[1];
  const double squares =
      sum_of(width, [&](int64_t k) { return std::pow(at(x, {row, k}) - centre, 2); });
  return 1 / std::sqrt(squares / width + epsilon);
}

TEST_P(Gallery, AddRmsNorm) {
  const Array x = random_values(bf16, {5, 77}), residual = random_values(bf16, {5, 77});
  const Array w = random_values(bf16, {77});
  const Array h =
      tabulate(bf16, x.shape(), [&](const Sizes& i) { return at(x, i) + at(residual, i); });
  const Arrays got = run(add_rms_norm, {"y", "h"}, x, residual, w);
  EXPECT_TRUE(holds(got[0], x, [&](const Sizes& i) {
    return at(h, i) * inverse_spread(h, i[0], 0, 1e-6) * w.get(i[1]);
  }));
  EXPECT_TRUE(same_bits(got[1], h));
}

TEST_P(Gallery, RmsNormBackward) {
  const Array dy = random_values(bf16, {7, 45}), x = random_values(bf16, {7, 45});
  const Array w = random_values(bf16, {45});
  const Array rstd =
      tabulate(f32, {7}, [&](const Sizes& i) { return inverse_spread(x, i[0], 0, 1e-6); });
  const Arrays got = run(rms_norm_backward, {"dx", "dw"}, dy, x, w, rstd);
  EXPECT_TRUE(holds(got[0], x, [&](const Sizes& i) {
    const double r = rstd.get(i[0]);
    return sum_of(45, [&](int64_t k) {  // a row of the Jacobian
      const double slope = (k == i[1] ? r : 0) - r * r * r * at(x, {i[0], k}) * at(x, i) / 45;
      return at(dy, {i[0], k}) * w.get(k) * slope;
    });
  }));
  EXPECT_TRUE(holds(got[1], w, [&](const Sizes& j) {
    return sum_of(7, [&](int64_t i) { return at(dy, {i, j[0]}) * at(x, {i, j[0]}) * rstd.get(i); });
  }));
}

TEST_P(Gallery, LayerNorm) {
  const Array x = random_values(bf16, {5, 77}), w = random_values(bf16, {77}),
              b = random_values(bf16, {77});
  const auto mean = [&](const Sizes& i) {
    return sum_of(77, [&](int64_t k) { return at(x, {i[0], k}) / 77; });
  };
  const auto rstd = [&](const Sizes& i) { return inverse_spread(x, i[0], mean(i), 1e-5); };
  const auto y = [&](const Sizes& i) {
    return (at(x, i) - mean(i)) * rstd(i) * w.get(i[1]) + b.get(i[1]);
  };
  EXPECT_TRUE(holds(run(layer_norm, {"y"}, x, w, b)[0], x, y));
  const Arrays got = run(layer_norm_training, {"y", "mean", "rstd"}, x, w, b);
  EXPECT_TRUE(holds(got[0], x, y));
  EXPECT_TRUE(holds(got[1], f32, {5}, mean));
  EXPECT_TRUE(holds(got[2], f32, {5}, rstd));
}

TEST_P(Gallery, LayerNormBackward) {
  constexpr int kWidth = 264;  // long enough for one kernel to give dx and the column sums
  const Array dy = random_values(bf16, {7, kWidth}), x = random_values(bf16, {7, kWidth});
  const Array w = random_values(bf16, {kWidth});
  const Array mean = random_values(f32, {7}), rstd = random_values(f32, {7});
  const auto unit = [&](int64_t i, int64_t j) {
    return (at(x, {i, j}) - mean.get(i)) * rstd.get(i);
  };
  const Arrays got = run(layer_norm_backward, {"dx", "dw", "db"}, dy, x, w, mean, rstd);
  EXPECT_TRUE(holds(got[0], x, [&](const Sizes& i) {
    return sum_of(kWidth, [&](int64_t k) {
      const double slope = (k == i[1] ? 1 : 0) - (1 + unit(i[0], k) * unit(i[0], i[1])) / kWidth;
      return at(dy, {i[0], k}) * w.get(k) * slope * rstd.get(i[0]);
    });
  }));
  EXPECT_TRUE(holds(got[1], w, [&](const Sizes& j) {
    return sum_of(7, [&](int64_t i) { return at(dy, {i, j[0]}) * unit(i, j[0]); });
  }));
  EXPECT_TRUE(holds(got[2], w, [&](const Sizes& j) {
    return sum_of(7, [&](int64_t i) { return at(dy, {i, j[0]}); });
  }));
}

TEST_P(Gallery, L2NormalizeAndSoftmaxBackward) {
  const Array x = random_values(bf16, {5, 24}), dy = random_values(bf16, {5, 24});
  const auto dot = [&](const Array& other, int64_t row) {
    return sum_of(24, [&](int64_t k) { return at(x, {row, k}) * at(other, {row, k}); });
  };
  EXPECT_TRUE(holds(run(l2_normalize, {"y"}, x)[0], x,
                    [&](const Sizes& i) { return at(x, i) / std::sqrt(dot(x, i[0])); }));
  EXPECT_TRUE(holds(run(softmax_backward, {"dx"}, dy, x)[0], x,
                    [&](const Sizes& i) { return at(x, i) * (at(dy, i) - dot(dy, i[0])); }));
}

TEST_P(Gallery, AdamW) {
  const Array w = random_values(f32, {37}), m = random_values(f32, {37});
  const Array v = tabulate(f32, {37}, [](const Sizes& i) { return 1 + i[0]; }),
              g = random_values(bf16, {37});
  const Element first = [&](const Sizes& i) { return 0.9 * at(m, i) + 0.1 * at(g, i); };
  const Element second = [&](const Sizes& i) {
    return 0.99 * at(v, i) + 0.01 * at(g, i) * at(g, i);
  };
  const Element next = [&](const Sizes& i) {
    return 0.999 * at(w, i) - 0.01 * first(i) / std::sqrt(second(i));
  };
  const Arrays got = run(adamw, {"w", "m", "v", "rounded"}, w, m, v, g);
  EXPECT_TRUE(holds(got[0], w, next));
  EXPECT_TRUE(holds(got[1], m, first));
  EXPECT_TRUE(holds(got[2], v, second));
  EXPECT_TRUE(holds(got[3], g, next));
}

TEST_P(Gallery, PoolingBlurAndChannelMoments) {
  for (const Layout& layout : {Layout{}, Layout{0, 2, 3, 1}}) {
    const Array x = random_values(bf16, {2, 8, 10, 16}, layout);
    const auto around = [&](const Sizes& i, int64_t stride, int64_t tap) {
      return at(x, {i[0], i[1], std::clamp<int64_t>(stride * i[2] + tap / 3 - 1, 0, 9),
                    std::clamp<int64_t>(stride * i[3] + tap % 3 - 1, 0, 15)});
    };
    EXPECT_TRUE(holds(run(box_blur, {"y"}, x)[0], x, [&](const Sizes& i) {
      return sum_of(9, [&](int64_t tap) { return around(i, 1, tap); }) / 9;
    }));
    EXPECT_TRUE(holds(run(max_pool2d, {"y"}, x)[0], bf16, {2, 8, 5, 8}, [&](const Sizes& i) {
      double most = around(i, 2, 0);
      for (int tap = 1; tap < 9; ++tap) most = std::max(most, around(i, 2, tap));
      return most;
    }));
    const Arrays moments = run(channel_moments, {"mean", "square"}, x);
    for (const int power : {1, 2}) {
      EXPECT_TRUE(holds(moments[power - 1], f32, {8}, [&](const Sizes& c) {
        return sum_of(320,
                      [&](int64_t k) {
                        return std::pow(at(x, {k / 160, c[0], k / 16 % 10, k % 16}), power);
                      }) /
               320;
      }));
    }
  }
}

TEST_P(Gallery, SumToGo) {
  const Array x = random_values(bf16, {2, 150, 5});
  EXPECT_TRUE(holds(run(sum_to_go, {"y"}, x)[0], x, [&](const Sizes& i) {
    return sum_of(150 - i[1], [&](int64_t k) { return at(x, {i[0], i[1] + k, i[2]}); });
  }));
}

TEST_P(Gallery, GroupNormSiluPad) {
  for (const Layout& layout : {Layout{0, 1, 2, 3}, Layout{0, 2, 3, 1}}) {
    const Array x = random_values(bf16, {3, 15, 5, 7}, layout);
    const Array w = random_values(bf16, {15}), bias = random_values(bf16, {15});
    const int64_t group = 3 * 5 * 7;
    const Array y = tabulate(f64, x.shape(), [&](const Sizes& i) {
      const int64_t first = position_of(i, x.shape()) / group * group;
      const double mean = sum_of(group, [&](int64_t k) { return x.get(first + k); }) / group;
      const double squares =
          sum_of(group, [&](int64_t k) { return std::pow(x.get(first + k) - mean, 2); });
      return exact_silu((at(x, i) - mean) / std::sqrt(squares / group + 1e-5) * w.get(i[1]) +
                        bias.get(i[1]));
    });
    const Array got = run(group_norm_silu_pad, {"y"}, x, w, bias, 5)[0];
    EXPECT_TRUE(close_to(got, reference_pad(y, {1, 1, 1, 1}, PadMode::replicate), kOneRounding,
                         kFloatError));
    EXPECT_EQ(layout_of(got), layout);
  }
}

TEST_P(Gallery, ColumnSum) {
  const Array x = random_values(bf16, {5, 21});
  EXPECT_TRUE(holds(run(column_sum, {"y"}, x)[0], bf16, {21}, [&](const Sizes& j) {
    return sum_of(5, [&](int64_t i) { return at(x, {i, j[0]}); });
  }));
}

struct Rotation {
  Array q = random_values(bf16, {5, 3, 14}), k = random_values(bf16, {5, 2, 14});
  Array position = random_index(i64, {5}, 11), table = random_values(bf16, {11, 14});

  Element of(const Array& x, bool is_interleaved) const {
    return [this, x, is_interleaved](const Sizes& i) {
      const int64_t pair = is_interleaved ? i[2] / 2 : i[2] % 7;
      const int64_t first = is_interleaved ? 2 * pair : pair,
                    second = first + (is_interleaved ? 1 : 7);
      const double a = at(x, {i[0], i[1], first}), b = at(x, {i[0], i[1], second});
      const double cos = at(table, {index_at(position, i[0]), pair});
      const double sin = at(table, {index_at(position, i[0]), pair + 7});
      return i[2] == first ? a * cos - b * sin : a * sin + b * cos;
    };
  }
};

TEST_P(Gallery, Rope) {
  const Rotation r;
  for (const bool is_interleaved : {false, true}) {
    const Arrays got =
        run(is_interleaved ? rope_interleaved : rope, {"q", "k"}, r.q, r.k, r.position, r.table);
    EXPECT_TRUE(holds(got[0], r.q, r.of(r.q, is_interleaved)));
    EXPECT_TRUE(holds(got[1], r.k, r.of(r.k, is_interleaved)));
  }
}

TEST_P(Gallery, RopeInPlace) {
  const Rotation r;
  const Module module = module_of(rope, {"x0", "x1"}, r.q, r.k, r.position, r.table);
  const Array q = r.q.copy(), k = r.k.copy();
  module.call({q, k, r.position, r.table});
  EXPECT_TRUE(holds(q, r.q, r.of(r.q, false)));
  EXPECT_TRUE(holds(k, r.k, r.of(r.k, false)));

  const Array before = random_values(bf16, {5, 3 + 2 + 2, 14}), qkv = before.copy();
  const auto heads = [](const Array& all, int64_t first, int64_t count) {
    return all.view({5, count, 14}, all.strides(), first * 14);
  };
  module.call({heads(qkv, 0, 3), heads(qkv, 3, 2), r.position, r.table});
  EXPECT_TRUE(holds(heads(qkv, 0, 3), r.q, r.of(heads(before, 0, 3), false)));
  EXPECT_TRUE(holds(heads(qkv, 3, 2), r.k, r.of(heads(before, 3, 2), false)));
  EXPECT_TRUE(same_bits(heads(qkv, 5, 2), heads(before, 5, 2)));
}

TEST_P(Gallery, Swiglu) {
  const Array x = random_values(bf16, {5, 2 * 19});
  EXPECT_TRUE(holds(run(swiglu, {"y"}, x)[0], bf16, {5, 19}, [&](const Sizes& i) {
    return exact_silu(at(x, i)) * at(x, {i[0], i[1] + 19});
  }));
}

TEST_P(Gallery, CrossEntropy) {
  const Array x = random_values(bf16, {5, 101}),
              target = Array::of(i64, {5}, {0, 100, -100, 37, 37});
  const auto chance = [&](int64_t i, int64_t j) {
    return std::exp(at(x, {i, j})) /
           sum_of(101, [&](int64_t k) { return std::exp(at(x, {i, k})); });
  };
  const auto loss = [&](const Sizes& i) {
    return target.get(i[0]) < 0 ? 0 : -std::log(chance(i[0], index_at(target, i[0])));
  };
  EXPECT_TRUE(holds(run(cross_entropy, {"loss"}, x, target)[0], f32, {5}, loss));
  const Arrays got = run(cross_entropy_gradient, {"loss", "dx"}, x, target);
  EXPECT_TRUE(holds(got[0], f32, {5}, loss));
  EXPECT_TRUE(holds(got[1], x, [&](const Sizes& i) {
    return target.get(i[0]) < 0 ? 0 : chance(i[0], i[1]) - (index_at(target, i[0]) == i[1] ? 1 : 0);
  }));
}

TEST_P(Gallery, KvCacheWrite) {
  const Array k = random_values(bf16, {4, 3, 5}), v = random_values(bf16, {4, 3, 5});
  const Array k_cache = random_values(bf16, {5, 3, 3, 5}),
              v_cache = random_values(bf16, {5, 3, 3, 5});
  const Array slot = Array::of(i64, {4}, {14, -1, 0, 7});
  const auto written = [&](const Array& cache, const Array& fresh) {
    return tabulate(bf16, cache.shape(), [&](const Sizes& i) {
      for (int64_t t = 0; t < 4; ++t) {
        if (index_at(slot, t) == i[0] * 3 + i[1]) return at(fresh, {t, i[2], i[3]});
      }
      return at(cache, i);
    });
  };
  const Arrays got = run(kv_cache_write, {"x3", "x4"}, k, v, slot, k_cache.copy(), v_cache.copy());
  EXPECT_TRUE(same_bits(got[0], written(k_cache, k)));
  EXPECT_TRUE(same_bits(got[1], written(v_cache, v)));
}

TEST_P(Gallery, Quantize) {
  const Array x = random_values(bf16, {5, 77});
  for (int64_t j = 0; j < 77; ++j) x.set(j, 0);  // a row of zeros must not give NaN
  for (const bool is_fp8 : {true, false}) {
    const auto scale = [&](const Sizes& i) {
      double peak = 1e-10;
      for (int64_t k = 0; k < 77; ++k) peak = std::max(peak, std::abs(at(x, {i[0], k})));
      return peak / (is_fp8 ? 448 : 127);
    };
    const Array scaled =
        tabulate(f64, x.shape(), [&](const Sizes& i) { return at(x, i) / scale(i); });
    const Arrays got = run(is_fp8 ? quantize_fp8 : quantize_int8, {"q", "scale"}, x);
    EXPECT_EQ(got[0].type(), Type(is_fp8 ? f8e4m3 : i8));
    // Within half a step of the type.
    EXPECT_TRUE(
        close_to(got[0], scaled, (is_fp8 ? 0x1p-4 : 0) + kFloatError, is_fp8 ? 0x1p-10 : 0.5));
    EXPECT_TRUE(close_to(got[1], tabulate(f64, {5}, scale), kFloatError, 0));
  }
}

// The numbers below `count`, in a stable order of `key`.
Sizes in_order_of(int64_t count, const std::function<double(int64_t)>& key) {
  Sizes order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return key(a) < key(b); });
  return order;
}

// Eighths tie often, and there are fewer pairs than experts.
TEST_P(Gallery, MoeRoutePermute) {
  const Array logits = eighths(bf16, {5, 21}), x = random_values(bf16, {5, 9});
  const Array expert = tabulate(i64, {5, 3}, [&](const Sizes& i) {
    return in_order_of(21, [&](int64_t e) { return -at(logits, {i[0], e}); })[i[1]];
  });
  const auto power = [&](int64_t t, int64_t k) {
    return std::exp(at(logits, {t, index_at(expert, t * 3 + k)}));
  };
  const Sizes order = in_order_of(15, [&](int64_t pair) { return expert.get(pair); });
  const Arrays got =
      run(moe_route_permute, {"expert", "weight", "order", "starts", "rows"}, logits, x, 3);
  EXPECT_TRUE(same_bits(got[0], expert));
  EXPECT_TRUE(holds(got[1], f32, {5, 3}, [&](const Sizes& i) {
    return power(i[0], i[1]) / sum_of(3, [&](int64_t k) { return power(i[0], k); });
  }));
  EXPECT_TRUE(holds(got[2], i32, {15}, [&](const Sizes& p) { return order[p[0]]; }));
  EXPECT_TRUE(holds(got[3], i32, {22}, [&](const Sizes& e) {
    return sum_of(15, [&](int64_t pair) { return index_at(expert, pair) < e[0]; });
  }));
  EXPECT_TRUE(
      holds(got[4], bf16, {15, 9}, [&](const Sizes& i) { return at(x, {order[i[0]] / 3, i[1]}); }));
}

TEST_P(Gallery, JaggedToPaddedAndBack) {
  const Array values = random_values(bf16, {13, 5}),
              offsets = Array::of(i64, {5}, {0, 3, 3, 10, 13});
  const Array padded = run(jagged_to_padded, {"padded"}, values, offsets, 7)[0];
  EXPECT_TRUE(holds(padded, bf16, {4, 7, 5}, [&](const Sizes& i) {
    const int64_t row = index_at(offsets, i[0]) + i[1];
    return row < index_at(offsets, i[0] + 1) ? at(values, {row, i[2]}) : 0;
  }));
  EXPECT_TRUE(same_bits(run(padded_to_jagged, {"values"}, padded, offsets, 13)[0], values));
}

TEST_P(Gallery, SegmentMax) {
  const Array x = random_values(bf16, {83, 5}), offsets = Array::of(i64, {5}, {0, 3, 3, 80, 83});
  EXPECT_TRUE(holds(run(segment_max, {"y"}, x, offsets)[0], bf16, {4, 5}, [&](const Sizes& i) {
    double peak = -HUGE_VAL;
    for (int64_t p = index_at(offsets, i[0]); p < index_at(offsets, i[0] + 1); ++p)
      peak = std::max(peak, at(x, {p, i[1]}));
    return peak;
  }));
}

TEST_P(Gallery, CausalConv1d) {
  for (const Layout& layout : {Layout{0, 1, 2}, Layout{0, 2, 1}}) {
    const Array x = random_values(bf16, {3, 5, 11}, layout);
    const Array w = random_values(bf16, {5, 4}), bias = random_values(bf16, {5});
    const Array got = run(causal_conv1d, {"y"}, x, w, bias)[0];
    EXPECT_TRUE(holds(got, x, [&](const Sizes& i) {
      const auto term = [&](int64_t ago) {
        return at_or_zero(x, {i[0], i[1], i[2] - ago}) * at(w, {i[1], 3 - ago});
      };
      return exact_silu(sum_of(4, term) + bias.get(i[1]));
    }));
    EXPECT_EQ(layout_of(got), layout);
  }
}

TEST_P(Gallery, DepthwiseConv2d) {
  for (const Layout& layout : {Layout{0, 1, 2, 3}, Layout{0, 2, 3, 1}}) {
    const Array x = random_values(bf16, {2, 3, 5, 3}, layout), w = random_values(bf16, {3, 3, 3});
    const Array got = run(depthwise_conv2d, {"y"}, x, w)[0];
    EXPECT_TRUE(holds(got, x, [&](const Sizes& i) {
      return sum_of(9, [&](int64_t tap) {
        return at_or_zero(x, {i[0], i[1], i[2] + tap / 3 - 1, i[3] + tap % 3 - 1}) *
               w.get(i[1] * 9 + tap);
      });
    }));
    EXPECT_EQ(layout_of(got), layout);
  }
}

TEST_P(Gallery, NhwcPad) {
  const Array x = random_values(bf16, {3, 5, 7, 9});
  EXPECT_TRUE(holds(run(nhwc_pad, {"y"}, x)[0], bf16, {3, 9, 11, 5}, [&](const Sizes& i) {
    return at_or_zero(x, {i[0], i[3], i[1] - 1, i[2] - 1});
  }));
}

TEST_P(Gallery, LinearRecurrence) {
  const Array b = random_values(bf16, {3, 71, 5});
  const Array a = tabulate(bf16, b.shape(), [](const Sizes&) { return random_below(100) / 100.0; });
  EXPECT_TRUE(holds(run(linear_recurrence, {"h"}, a, b)[0], b, [&](const Sizes& i) {
    double h = 0;
    for (int64_t t = 0; t <= i[1]; ++t) h = at(a, {i[0], t, i[2]}) * h + at(b, {i[0], t, i[2]});
    return h;
  }));
}

// The share of a pixel in a bilinear sample at `point`, along one axis.
double share_in(double point, int64_t pixel) {
  return std::max(0.0, 1 - std::abs(point - pixel));
}

TEST_P(Gallery, UpsampleBackward) {
  const Array grad = random_values(bf16, {2, 3, 10, 14});
  const auto source = [](int64_t k, double last) {
    return std::clamp((k + 0.5) / 2 - 0.5, 0.0, last);
  };
  EXPECT_TRUE(
      holds(run(upsample_backward, {"dx"}, grad)[0], bf16, {2, 3, 5, 7}, [&](const Sizes& i) {
        return sum_of(10 * 14, [&](int64_t k) {
          const double share =
              share_in(source(k / 14, 4), i[2]) * share_in(source(k % 14, 6), i[3]);
          return at(grad, {i[0], i[1], k / 14, k % 14}) * share;
        });
      }));
}

TEST_P(Gallery, GridSampleBackward) {
  for (const Layout& layout : {Layout{0, 1, 2, 3}, Layout{0, 2, 3, 1}}) {
    const Array grad = random_values(bf16, {2, 3, 5, 7}, layout),
                grid = random_values(f32, {2, 5, 7, 2});
    const Array got = run(grid_sample_backward, {"dx"}, grad, grid)[0];
    EXPECT_TRUE(holds(got, grad, [&](const Sizes& i) {
      return sum_of(5 * 7, [&](int64_t k) {
        const double x = (at(grid, {i[0], k / 7, k % 7, 0}) + 1) / 2 * 7 - 0.5;
        const double y = (at(grid, {i[0], k / 7, k % 7, 1}) + 1) / 2 * 5 - 0.5;
        return at(grad, {i[0], i[1], k / 7, k % 7}) * share_in(y, i[2]) * share_in(x, i[3]);
      });
    }));
    EXPECT_EQ(layout_of(got), layout);
  }
}

Element softmax_over_edges(const Array& score, const Array& head) {
  return [=](const Sizes& i) {
    return std::exp(at(score, i)) / sum_of(head.count(), [&](int64_t e) {
             return head.get(e) == head.get(i[0]) ? std::exp(at(score, {e, i[1]})) : 0;
           });
  };
}

TEST_P(Gallery, EdgeSoftmax) {
  const Array score = random_values(bf16, {23, 3}), head = random_index(i64, {23}, 9, 50);
  EXPECT_TRUE(
      holds(run(edge_softmax, {"y"}, score, head, 9)[0], score, softmax_over_edges(score, head)));
}

TEST_P(Gallery, EdgeSoftmaxCsr) {
  const Array score = random_values(bf16, {23, 3}),
              offsets = Array::of(i64, {5}, {0, 3, 3, 20, 23});
  const Array head = tabulate(i64, {23}, [](const Sizes& e) {
    return e[0] < 3 ? 0 : e[0] < 20 ? 2 : 3;
  });
  EXPECT_TRUE(holds(run(edge_softmax_csr, {"y"}, score, offsets)[0], score,
                    softmax_over_edges(score, head)));
}

TEST(GalleryTargets, EachNamesAnOperatorThatIsDefinedAtFullSize) {
  const auto operators = full_size_operators();
  std::ifstream table(HEDDLE_TESTS_DIR "/../bench/production/targets.csv");
  std::string line;
  ASSERT_TRUE(std::getline(table, line));  // the heading
  while (std::getline(table, line))
    EXPECT_EQ(operators.count(line.substr(0, line.find_first_of("@,"))), 1) << line;
}

}  // namespace
}  // namespace heddle::test
