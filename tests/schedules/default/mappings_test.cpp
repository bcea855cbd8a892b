// Mappings that only large or unusual shapes take, against plain loops.
#include <algorithm>
#include <cmath>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

HEDDLE_TEST_ON_SIM_AND_GPU(Mappings);

TEST_P(Mappings, APlaneOfOddRowsSharesItsChannelsValues) {
  const Tensor x = placeholder("x", {Size("n"), 3, 94, 90}, bf16), w = placeholder("w", {3}, f32);
  const Tensor y = compute("y", x.shape(), [&](Expr b, Expr c, Expr i, Expr j) {
    const Expr gain = sqrt(w(c)) / w(0) + exp(w(c) - w(c)) + sqrt(w(c) * w(c));
    return cast(bf16, x(b, c, i, j) * (gain / w(0)));
  });
  EXPECT_THAT(default_schedule(y).explain(), HasSubstr("a part of one plane"));
  const Array input = eighths(bf16, {2, 3, 94, 90});
  const Array want = tabulate(bf16, input.shape(), [&](const Sizes& i) {
    return input.get(((i[0] * 3 + i[1]) * 94 + i[2]) * 90 + i[3]) * std::array{3, 7, 21}[i[1]];
  });
  EXPECT_TRUE(same_values(built({x, w, y}).run({input, Array::of(f32, {3}, {1, 4, 16})})[0], want));
}

TEST_P(Mappings, SoDoesOneWithSeveralPlainValues) {
  const Tensor x = placeholder("x", {Size("n"), 2, 94, 90}, bf16);
  const auto of_channels = [](const char* name) { return placeholder(name, {2, 1, 1}, f32); };
  const Tensor mean = of_channels("mean"), w = of_channels("w"), bias = of_channels("bias");
  const Tensor y = ((x - mean) * w + bias).to(bf16);
  EXPECT_THAT(default_schedule(y).explain(), HasSubstr("a part of one plane"));
  const Array input = eighths(bf16, {2, 2, 94, 90});
  const Array want = tabulate(bf16, input.shape(), [&](const Sizes& i) {
    const double value = input.get(((i[0] * 2 + i[1]) * 94 + i[2]) * 90 + i[3]);
    return i[1] == 0 ? (value - 1) * 2 + 5 : (value - 3) * 4 + 7;
  });
  const auto pair = [](double a, double b) { return Array::of(f32, {2, 1, 1}, {a, b}); };
  EXPECT_TRUE(same_values(
      built({x, mean, w, bias, y}).run({input, pair(1, 3), pair(2, 4), pair(5, 7)})[0], want));
}

TEST_P(Mappings, GroupsOfChannelsThatLieLastAreLoadedAsVectors) {
  const auto element = [](const Sizes& i) {
    return (i[0] + 3 * i[1] + 5 * i[2] + i[3] * i[3]) % 11;
  };
  for (const int side : {8, 30, 32}) {
    const Array want = tabulate(f32, {2, 32}, [&](const Sizes& i) {
      int64_t total = 0;
      for (int k = 0; k < 4 * side * side; ++k)
        total += element({i[0], 4 * i[1] + k / side / side, k / side % side, k % side});
      return total;
    });
    for (const Expr& n : {Expr(2), Expr(Size("n"))}) {
      const Tensor x = placeholder("x", {n, 128, side, side}, bf16, {0, 2, 3, 1});
      const Module module = built({x, x.to(f32).reshape({n, 32, -1}).sum(2)});
      EXPECT_THAT(first_variant(module), HasSubstr("load<4, 4>(x"));
      EXPECT_TRUE(
          same_values(module.run({tabulate(bf16, {2, 128, side, side}, element)})[0], want));
    }
  }
}

TEST_P(Mappings, LongOddRowsWithValuesOfTheirOwnGoInParts) {
  const Size n("n");
  for (const Expr& width : {Expr(4099), Expr(Size("d"))}) {
    const Tensor x = placeholder("x", {n, width}, bf16), shift = placeholder("shift", {n, 1}, f32);
    const Tensor gain = placeholder("gain", {n, 1}, f32), y = ((x - shift) * gain).to(bf16);
    EXPECT_THAT(default_schedule(y).explain(), HasSubstr("a part of one row"));
    const Array input = eighths(bf16, {9, 4099}), shifts = eighths(f32, {9, 1});
    const Array gains = tabulate(f32, {9, 1}, [](const Sizes& i) { return 1 << i[0]; });
    const Array want = tabulate(bf16, input.shape(), [&](const Sizes& i) {
      return (input.get(i[0] * 4099 + i[1]) - shifts.get(i[0])) * gains.get(i[0]);
    });
    EXPECT_TRUE(same_values(built({x, shift, gain, y}).run({input, shifts, gains})[0], want));
  }
}

TEST_P(Mappings, HalvesOfARowThatShareLoadsGoToOneThread) {
  const Tensor x = placeholder("x", {Size("n"), 48}, bf16);
  const Tensor low = x.slice(1, 0, 24), high = x.slice(1, 24);
  const Tensor y = concat({low + high, low - high}, 1);
  EXPECT_THAT(default_schedule(y).explain(), HasSubstr("each half of a row"));
  EXPECT_THAT(default_schedule(concat({low, high * 2}, 1)).explain(), Not(HasSubstr("each half")));
  const Array input = eighths(bf16, {91, 48});
  const Array want = tabulate(bf16, input.shape(), [&](const Sizes& i) {
    const int64_t at = i[0] * 48 + i[1] % 24;
    return input.get(at) + (i[1] < 24 ? 1 : -1) * input.get(at + 24);
  });
  EXPECT_TRUE(same_values(built({x, y}).run({input})[0], want));
}

TEST_P(Mappings, RowsOfASymbolicWidthShareAPassWithTheirColumnSums) {
  const Tensor x = placeholder("x", {Size("n"), Size("d").between(200, 2000)}, f32);
  const Tensor rest = x - x.max(1, true), sums = x.sum(0);
  const Module module = built(default_schedule({rest, sums}), {x, rest, sums});
  for (const int64_t width : {200, 264, 1024, 1032, 1033}) {
    const Array input = eighths(f32, {5, width});
    const std::vector<double> v = input.values();
    EXPECT_EQ(count_of(module.describe_call({input}), "_partial") > 0,
              width >= 256 && width % 8 == 0);
    const Arrays got = module.run({input});
    EXPECT_TRUE(same_values(got[0], tabulate(f32, {5, width}, [&](const Sizes& i) {
                              const auto row = v.begin() + i[0] * width;
                              return row[i[1]] - *std::max_element(row, row + width);
                            })));
    EXPECT_TRUE(same_values(got[1], tabulate(f32, {width}, [&](const Sizes& j) {
                              double sum = 0;
                              for (int64_t i = 0; i < 5; ++i) sum += v[i * width + j[0]];
                              return sum;
                            })));
  }
}

TEST_P(Mappings, AStencilThatIsStoredTakesTheMapsThatFollowIt) {
  const Tensor x = placeholder("x", {42}, f32), at = placeholder("at", {40}, i32);
  const auto term = [&](Expr i, Expr k) { return x(i + k); };
  const Tensor sums = reduce("sums", {40}, {3}, Reducer::sum(), term);
  const auto steps_of = [](const Tensor& t) { return t.slice(0, 1, 39) - t.slice(0, 0, 38); };
  const Tensor squares = compute("squares", {40}, [&](Expr i) { return sums(i) * sums(i); });
  EXPECT_THAT(default_schedule(steps_of(squares)).explain(), HasSubstr("kernel squares:"));
  const Array input = tabulate(f32, {42}, [](const Sizes& i) { return i[0]; });
  const Array want = tabulate(f32, {38}, [](const Sizes& i) { return 18 * i[0] + 27; });
  EXPECT_TRUE(same_values(built({x, steps_of(squares)}).run({input})[0], want));

  // The last index is out of range, but nothing reads it.
  const Array places = tabulate(i32, {40}, [](const Sizes& i) { return i[0] == 39 ? 99 : 2; });
  EXPECT_THAT(
      built({x, at, steps_of(sums * index_select(x, 0, at))}).run({input, places})[0].values(),
      ::testing::Each(6));
}

TEST_P(Mappings, LongRowsThatAreGatheredOftenGoInSlices) {
  const Tensor x = placeholder("x", {3, 1024}, bf16), index = placeholder("index", {7}, i64);
  const Tensor y = index_select(x, 0, index);
  EXPECT_THAT(default_schedule(y).explain(), HasSubstr("a slice of the columns"));
  const Array input = eighths(bf16, {3, 1024}), rows = Array::of(i64, {7}, {2, 0, 1, 1, 2, 0, 2});
  const Array want = tabulate(bf16, {7, 1024}, [&](const Sizes& i) {
    return input.get(static_cast<int64_t>(rows.get(i[0])) * 1024 + i[1]);
  });
  EXPECT_TRUE(same_bits(built({x, index, y}).run({input, rows})[0], want));
}

TEST_P(Mappings, TheExtremeOfWidenedHalvesIsFoundPacked) {
  for (const Type type : std::vector<Type>{bf16, f16}) {
    const Tensor x = placeholder("x", {3, 203}, type);
    const Module least = built({x, x.to(f32).min(1)});
    const Module peak = built({x, abs(x.to(f32)).max(1)});
    EXPECT_THAT(first_variant(peak), HasSubstr("& u16(32767)"));
    const Array input = tabulate(type, {3, 203}, [](const Sizes& i) {
      return i[1] == 202 ? std::array{-9.0, 5.0, -HUGE_VAL}[i[0]] : i[1] == 77 ? -2 : 1;
    });
    EXPECT_THAT(least.run({input})[0].values(), ElementsAre(-9, -2, -HUGE_VAL));
    EXPECT_THAT(peak.run({input})[0].values(), ElementsAre(9, 5, HUGE_VAL));
    input.set(100, NAN);
    EXPECT_TRUE(std::isnan(peak.run({input})[0].get(0)));
  }
}

TEST_P(Mappings, AnIndexNamesOneLaneOrNone) {
  const Tensor at = placeholder("at", {4}, i64);
  const Tensor y = compute("y", {4, 16}, [&](Expr i, Expr j) { return cast(f32, at(i) == j); });
  const Array places = Array::of(i64, {4}, {11, 0x1p32 + 3, -1, -0x1p63});
  const Array want = tabulate(f32, {4, 16}, [](const Sizes& i) { return i == Sizes{0, 11}; });
  EXPECT_TRUE(same_values(built({at, y}).run({places})[0], want));
}

TEST_P(Mappings, ARowWithBoundsMayStillBeEmpty) {
  const Tensor x = placeholder("x", {2, Size("d").between(0, 30)}, f32);
  const Module module = built({x, x.sum(1) + 1});
  EXPECT_THAT(module.run({Array(f32, {2, 0})})[0].values(), ElementsAre(1, 1));
  EXPECT_THAT(module.run({Array::of(f32, {2, 2}, {1, 2, 3, 4})})[0].values(), ElementsAre(4, 8));
}

TEST_P(Mappings, AnEntryForATensorThatIsAlwaysEmptyIsReported) {
  const Tensor x = placeholder("x", {0}, f32), at = placeholder("at", {1}, i32);
  const auto entry = [&](Expr e) { return Placed{at(e) != -9, {at(e)}, 1.0F}; };
  const Module module = built({x, at, place_into(x, {1}, entry, OutOfRange::reported)});
  EXPECT_THAT([&] { module.run({Array(f32, {0}), Array::of(i32, {1}, {-2})}); },
              ::testing::ThrowsMessage<Error>(HasSubstr("-2")));
}

TEST_P(Mappings, APlacementOverwritesNoOtherTensor) {
  const Tensor x = placeholder("x", {2}, f32);
  const Tensor y = place("y", {2}, {1}, [&](Expr e) { return Placed{e == 0, {e}, x(e)}; });
  EXPECT_THAT([&] { built({in_place(x, y)}); },
              refuses("y places its elements in another tensor, so it cannot overwrite x"));
}

TEST_P(Mappings, AValueThatReadsItsOwnCoordinateTakesItFromTheKeys) {
  const Tensor x = placeholder("x", {3, 2}, f32), node = placeholder("node", {5}, i64);
  const auto entry = [&](Expr e, Expr h) {
    return Placed{cast(boolean, 1), {node(e), h}, x.read_or({node(e), h}, 0) * (e + 1)};
  };
  const Tensor y = accumulate("y", x, {{5, 2}, entry});
  const Arrays got =
      built({x, node, y})
          .run({Array::of(f32, {3, 2}, {1, 2, 3, 4, 5, 6}), Array::of(i64, {5}, {2, 0, 2, 2, 0})});
  EXPECT_THAT(got[0].values(), ElementsAre(8, 16, 3, 4, 45, 54));
}

}  // namespace
}  // namespace heddle::test
