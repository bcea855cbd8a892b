// bf16 and f16 in generated code, on all 65,536 values, against fp64.
#include "dsl/support/half.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

constexpr int kCount = 1 << 16;

// The reference works from a table of the values, with no code of the library's.
class Format {
 public:
  explicit Format(Type type) : type(type), fraction_bits(type.is_bfloat() ? 7 : 10) {
    const int bias = type.is_bfloat() ? 127 : 15;
    for (int bits = 0; bits <= (2 * bias + 1) << fraction_bits; ++bits) {
      const int exponent = bits >> fraction_bits;
      const double fraction = (bits % (1 << fraction_bits)) / std::exp2(fraction_bits);
      magnitudes_.push_back(exponent == 0 ? fraction * std::exp2(1 - bias)
                                          : (1 + fraction) * std::exp2(exponent - bias));
    }
  }

  double value(int bits) const {
    const size_t index = bits & 0x7FFF;
    const double magnitude = index + 1 < magnitudes_.size() ? magnitudes_[index]
                             : index < magnitudes_.size()   ? HUGE_VAL
                                                            : NAN;
    return bits < 0x8000 ? magnitude : -magnitude;
  }

  // To nearest, ties to even.
  int bits(long double exact) const {
    if (std::isnan(exact)) return 0x7FFF;
    const long double magnitude = std::abs(exact);
    auto index = std::lower_bound(magnitudes_.begin(), magnitudes_.end() - 1, magnitude) -
                 magnitudes_.begin();
    if (index > 0) {
      const long double middle = (magnitudes_[index - 1] + magnitudes_[index]) / 2;
      if (magnitude < middle || (magnitude == middle && index % 2 == 1)) --index;
    }
    return static_cast<int>(index) | (std::signbit(exact) ? 0x8000 : 0);
  }

  Array rounded(int count, const std::function<long double(int)>& exact) const {
    Array array(type, {count});
    for (int i = 0; i < count; ++i) static_cast<uint16_t*>(array.data())[i] = bits(exact(i));
    return array;
  }

  Array every_value() const {
    Array array(type, {kCount});
    std::iota(static_cast<uint16_t*>(array.data()), static_cast<uint16_t*>(array.data()) + kCount,
              0);
    return array;
  }

  Type type;
  int fraction_bits;

 private:
  std::vector<double> magnitudes_;  // the last stands for infinity
};

int bits_at(const Array& array, int64_t i) {
  return *static_cast<const uint16_t*>(array.address(i));
}

TEST(HostHalf, ConvertsEveryValueAndEveryTie) {
  for (const Format& format : {Format(bf16), Format(f16)}) {
    for (int bits = 0; bits < kCount; ++bits) {
      const double value = format.value(bits);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(half_value(bits, format.fraction_bits)));
        continue;
      }
      ASSERT_EQ(half_value(bits, format.fraction_bits), value);
      const double tie = (value + format.value(bits + 1)) / 2;
      for (const double x : {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)}) {
        if (!std::isnan(x)) ASSERT_EQ(round_to_half(x, format.fraction_bits), format.bits(x)) << x;
      }
    }
  }
}

class Half : public OnEachTarget {
 protected:
  // One module for all the functions, which is much quicker than one each.
  static std::vector<Array> apply(const std::vector<std::function<Expr(const Index&)>>& functions,
                                  const std::vector<Array>& inputs, int lanes = 2) {
    std::vector<Tensor> tensors;
    for (const Array& input : inputs) {
      tensors.push_back(placeholder("in" + std::to_string(tensors.size()), shape_of(input.shape()),
                                    input.type()));
    }
    std::vector<Argument> arguments(tensors.begin(), tensors.end());
    std::vector<Tensor> outputs;
    for (const auto& function : functions) {
      outputs.push_back(
          compute("out" + std::to_string(outputs.size()), tensors[0].shape(), [&](const Expr& i) {
            Index values;
            for (const Tensor& tensor : tensors) values.push_back(tensor(i));
            return function(values);
          }));
      arguments.emplace_back(outputs.back());
    }
    Schedule s(outputs);
    for (const Tensor& y : outputs) {
      const auto [rest, vector] = s[y].split(s[y].axis(0), lanes);
      const auto [block, thread] = s[y].split(rest, 128);
      s[y].bind(block, block_x).bind(thread, thread_x).vectorize(vector);
    }
    return built(s, arguments).run({inputs.begin(), inputs.end()});
  }

  static std::function<Expr(const Index&)> to(Type type, int input = 0) {
    return [=](const Index& v) { return Halide::cast(type, v[input]); };
  }
};
INSTANTIATE_TEST_SUITE_P(, Half,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(Half, EveryValueCastsToEveryType) {
  const std::vector<Type> types{bf16, f16, f32, f64, boolean, i8, u8, i16, u16, i32, u32, i64, u64};
  std::vector<std::function<Expr(const Index&)>> casts;
  for (const Type type : types) casts.push_back(to(type));
  for (const Format& from : {Format(bf16), Format(f16)}) {
    const std::vector<Array> results = apply(casts, {from.every_value()});
    for (size_t t = 0; t < 2; ++t) {
      EXPECT_TRUE(same_values(
          results[t], Format(types[t]).rounded(kCount, [&](int i) { return from.value(i); })));
    }
    for (size_t t = 2; t < types.size(); ++t) {
      const Type type = types[t];
      const double end = std::exp2(type.bits() - (type.is_int() ? 1 : 0));
      const Array want = tabulate(f64, {kCount}, [&](const Sizes& at) -> double {
        const double x = from.value(static_cast<int>(at[0]));
        if (type.is_float()) return x;
        if (type.is_bool()) return x != 0 ? 1 : 0;
        return std::isnan(x) ? 0 : std::clamp(std::trunc(x), type.is_int() ? -end : 0, end - 1);
      });
      EXPECT_TRUE(close_to(results[t], want, 0, 0)) << from.type << " to " << type;
    }
  }
}

TEST_P(Half, WiderValuesAtAndAroundEveryTieRoundOnce) {
  for (const Format& format : {Format(bf16), Format(f16)}) {
    const auto tie = [&](int i) { return (format.value(i / 3) + format.value(i / 3 + 1)) / 2; };
    const auto side = [](int i) { return i % 3 - 1; };
    std::vector<Array> inputs{Array(f32, {3 * kCount}), Array(f64, {3 * kCount}),
                              Array(i32, {3 * kCount}), Array(i64, {3 * kCount}),
                              Array(u64, {3 * kCount})};
    const auto whole = [&](int i, double most) {
      return (std::abs(tie(i)) < most ? std::llround(tie(i)) : 0) + side(i);
    };
    for (int i = 0; i < 3 * kCount; ++i) {
      const auto single = static_cast<float>(tie(i));
      inputs[0].set(i, side(i) == 0 ? single : std::nextafter(single, side(i) * HUGE_VALF));
      inputs[1].set(i, side(i) == 0 ? tie(i) : std::nextafter(tie(i), side(i) * HUGE_VAL));
      *static_cast<int32_t*>(inputs[2].address(i)) = static_cast<int32_t>(whole(i, 0x1p31));
      *static_cast<int64_t*>(inputs[3].address(i)) = whole(i, 0x1p63);
      *static_cast<uint64_t*>(inputs[4].address(i)) = whole(i, 0x1p63);
    }
    // The NaN that a plain round-to-even carries into -0.
    *static_cast<uint32_t*>(inputs[0].address(0)) = 0x7FFFFFFF;
    const Type type = format.type;
    const std::vector<Array> results =
        apply({to(type, 0), to(type, 1), to(type, 2), to(type, 3), to(type, 4)}, inputs);
    for (size_t from = 0; from < inputs.size(); ++from) {
      const Array want = format.rounded(3 * kCount, [&](int i) -> long double {
        if (from == 3) return *static_cast<int64_t*>(inputs[3].address(i));
        if (from == 4) return *static_cast<uint64_t*>(inputs[4].address(i));
        return inputs[from].get(i);
      });
      EXPECT_TRUE(same_values(results[from], want)) << inputs[from].type() << " to " << type;
    }
  }
}

TEST_P(Half, EveryValueThroughEachUnaryFunctionIsWithinOneStep) {
  struct Function {
    const char* name;
    Expr (*ours)(const Expr&);
    double (*exact)(double);
    int steps = 1;    // from the correctly rounded result
    double tiny = 0;  // an absolute error that is allowed instead
  };
#define SAME_AS_LIBM(name) \
  #name, [](const Expr& x) { return Halide::name(x); }, [](double x) { return std::name(x); }
  const std::vector<Function> functions{
      {SAME_AS_LIBM(abs), 0},
      {SAME_AS_LIBM(floor), 0},
      {SAME_AS_LIBM(ceil), 0},
      {SAME_AS_LIBM(trunc), 0},
      {SAME_AS_LIBM(sqrt), 0},
      {SAME_AS_LIBM(exp)},
      {SAME_AS_LIBM(log)},
      {SAME_AS_LIBM(sin)},
      {SAME_AS_LIBM(cos)},
      {SAME_AS_LIBM(tan)},
      {SAME_AS_LIBM(asin)},
      {SAME_AS_LIBM(acos)},
      {SAME_AS_LIBM(atan)},
      {SAME_AS_LIBM(sinh)},
      {SAME_AS_LIBM(cosh)},
      {SAME_AS_LIBM(tanh)},
      {SAME_AS_LIBM(asinh)},
      {SAME_AS_LIBM(acosh)},
      {SAME_AS_LIBM(atanh)},
      {"round", [](const Expr& x) { return Halide::round(x); },
       [](double x) { return std::nearbyint(x); }, 0},
      {"erf", [](const Expr& x) { return Halide::erf(clamp(Halide::cast(f32, x), -9, 9)); },
       [](double x) { return std::erf(x); }},
      {"pow", [](const Expr& x) { return Halide::pow(x, 1.5F); },
       [](double x) { return std::pow(x, 1.5); }},
      {"is_nan", [](const Expr& x) { return Halide::is_nan(x); },
       [](double x) { return std::isnan(x) ? 1.0 : 0; }, 0},
      {"is_finite", [](const Expr& x) { return Halide::is_finite(x); },
       [](double x) { return std::isfinite(x) ? 1.0 : 0; }, 0},
      {"rsqrt", [](const Expr& x) { return Halide::fast_inverse_sqrt(Halide::cast(f32, x)); },
       [](double x) { return 1 / std::sqrt(x); }},
      {"approx_exp", approx_exp, [](double x) { return std::exp(x); }, 1, 0x1p-126},
      {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 1, 0x1p-126},
      {"silu", silu, [](double x) { return x / (1 + std::exp(-x)); }, 1, 0x1p-119}};
  for (const Format& format : {Format(bf16), Format(f16)}) {
    std::vector<std::function<Expr(const Index&)>> ours;
    for (const Function& function : functions) {
      ours.emplace_back(
          [&](const Index& v) { return Halide::cast(format.type, function.ours(v[0])); });
    }
    const std::vector<Array> results = apply(ours, {format.every_value()});
    for (size_t f = 0; f < functions.size(); ++f) {
      for (int i = 0; i < kCount; ++i) {
        const double exact = functions[f].exact(format.value(i));
        const double got = format.value(bits_at(results[f], i));
        if (std::isnan(exact)
                ? std::isnan(got)
                : !std::isnan(got) && (std::abs(bits_at(results[f], i) - format.bits(exact)) <=
                                           functions[f].steps ||
                                       std::abs(got - exact) <= functions[f].tiny)) {
          continue;
        }
        ADD_FAILURE() << format.type << " " << functions[f].name << "(" << format.value(i)
                      << ") is " << got << ", not " << exact;
        break;
      }
    }
  }
}

TEST_P(Half, EachOperationOfAChainRoundsOnceAtEveryVectorWidth) {
  constexpr int kSamples = 4099;
  for (const auto& [type, lanes] : std::vector<std::pair<Type, int>>{
           {bf16, 1}, {bf16, 2}, {bf16, 3}, {bf16, 4}, {bf16, 6}, {bf16, 8}, {f16, 5}, {f16, 8}}) {
    const Format format(type);
    // Half of the samples are of like size, where sums round; the rest are anything.
    std::vector<Array> in;
    for (int operand = 0; operand < 3; ++operand) {
      in.push_back(random_bits(type, {kSamples}));
      std::memcpy(in.back().data(), random_values(type, {kSamples / 2}).data(), kSamples - 1);
    }
    // A product at a tie, with an addend too small for any float to add; and zeros of both signs.
    const double step = std::exp2(-format.fraction_bits);
    const std::vector<std::vector<double>> special{
        {1.5, 0.0, -0.0}, {1 + step, -0.0, 0.0}, {-format.value(1), 0, 0}};
    for (int i = 0; i < 9; ++i) in[i / 3].set(i % 3, special[i / 3][i % 3]);

    const std::vector<Array> results =
        apply({[](const Index& v) {
                 return (v[0] * v[1] + v[2]) / v[1] - Halide::cast(v[0].type(), 0.3F);
               },
               [](const Index& v) { return fma(v[0], v[1], v[2]); },
               [](const Index& v) { return min(v[0], v[1]); },
               [](const Index& v) { return max(v[0], v[1]); },
               [](const Index& v) {
                 return select(v[0] < v[1] || v[0] == v[2], v[0], v[1] >= v[2], v[1], v[2]);
               }},
              in, lanes);
    const auto round = [&](long double x) { return format.value(format.bits(x)); };
    const auto check = [&](int which,
                           const std::function<long double(double, double, double)>& exact) {
      const Array want = format.rounded(kSamples, [&](int i) {
        return exact(format.value(bits_at(in[0], i)), format.value(bits_at(in[1], i)),
                     format.value(bits_at(in[2], i)));
      });
      EXPECT_TRUE(same_values(results[which], want)) << format.type << ", function " << which;
    };
    check(0, [&](double a, double b, double c) {
      return round(round(round(a * b) + c) / b) - round(0.3F);
    });
    check(1, [](double a, double b, double c) {
      // A term that the sum would lose still decides a tie, so it is raised until it shows.
      const double product = a * b;
      const auto visible = [](double term, double other) {
        return term != 0 && std::isfinite(other)
                   ? std::copysign(std::max(std::abs(term), std::abs(other) * 0x1p-40), term)
                   : term;
      };
      return static_cast<long double>(visible(product, c)) + visible(c, product);
    });
    const auto least = [](double a, double b) {
      return std::isnan(a) || std::isnan(b) ? NAN
             : a == b                       ? (std::signbit(a) ? a : b)
                                            : std::min(a, b);
    };
    check(2, [&](double a, double b, double) { return least(a, b); });
    check(3, [&](double a, double b, double) { return -least(-a, -b); });
    check(4, [](double a, double b, double c) { return a < b || a == c ? a : b >= c ? b : c; });
  }
}

}  // namespace
}  // namespace heddle::test
