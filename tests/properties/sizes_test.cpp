// Random arithmetic on a Size and a Scalar as the bounds of a slice, against the same in int64.
// HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs.
#include <cmath>
#include <numeric>

#include "runtime/text.h"
#include "tests/properties/dice.h"
#include "tests/properties/seeds.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Numbers = std::vector<double>;

struct Bound {
  std::string text;
  Expr written;
  int64_t value;
};

template <typename Write>
Bound joined(const char* name, const Bound& a, const Bound& b, Write write, int64_t value) {
  return {cat(name, "(", a.text, ", ", b.text, ")"), write(a.written, b.written), value};
}

Bound literal(int value) {
  return {cat(value), value, value};
}

// Half the trees end in a quotient that brings them near the axis.
Bound random_bound(Dice& dice, int depth, const std::vector<Bound>& leaves, bool is_last = true) {
  if (depth == 0) return dice.pick(leaves);
  const auto part = [&] { return random_bound(dice, dice.between(0, depth - 1), leaves, false); };
  Bound a = random_bound(dice, depth - 1, leaves, false);
  const Bound b = dice.one_in(2) ? part() : literal(std::exp2(dice.between(0, 3099) / 100.0));
  const auto quotient = [&](int64_t by) {
    const int divisor = std::clamp<int64_t>(by, 1, INT32_MAX);
    const int64_t value = a.value / divisor - (a.value % divisor < 0 ? 1 : 0);
    return joined("div", a, literal(divisor), std::divides(), value);
  };
  if (is_last && dice.one_in(2)) return quotient(std::abs(a.value) / dice.between(1, 40));
  switch (dice.between(0, 6)) {
    case 0: return joined("add", a, b, std::plus(), a.value + b.value);
    case 1: return joined("sub", a, b, std::minus(), a.value - b.value);
    case 2:
      if (std::abs(1.0 * a.value * b.value) > 0x1p55) return a;
      return joined("mul", a, b, std::multiplies(), a.value * b.value);
    case 3: return quotient(b.value);
    case 4: return joined("mod", a, literal(41), std::modulus(), (a.value % 41 + 41) % 41);
    case 5:
      return {cat("min(", a.text, ", ", b.text, ")"), min(a.written, b.written),
              std::min(a.value, b.value)};
    default:
      return {cat("max(", a.text, ", ", b.text, ")"), max(a.written, b.written),
              std::max(a.value, b.value)};
  }
}

HEDDLE_TEST_ON_EACH_TARGET(RandomSizes);

TEST_P(RandomSizes, AreWorkedOutExactly) {
  const auto [first, last] = seeds_or("1-20");
  for (uint64_t seed = first; seed <= last; ++seed) {
    Dice dice(seed);
    const Size n("n");
    const Scalar k("k", i32);
    const int length = dice.between(1, 50);
    const int scalar = dice.pick<int>({INT32_MAX, INT32_MAX - 7, INT32_MIN, 1 << 30, -3, 70'000});
    const std::vector<Bound> leaves{{"n", n, length}, {"k", k, scalar}};
    const Bound start = dice.one_in(2) ? literal(0) : random_bound(dice, 2, leaves);
    const Bound end = random_bound(dice, dice.between(1, 3), leaves);
    const int step = dice.pick<int>({1, 1, 2});
    SCOPED_TRACE(cat("HEDDLE_SEEDS=", seed, ": ", start.text, " to ", end.text, " by ", step,
                     " with n = ", length, " and k = ", scalar));

    const auto place = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + length : at, 0, length);
    };
    Numbers want;
    for (int64_t at = place(start.value); at < place(end.value); at += step) want.push_back(at);
    const Tensor x = placeholder("x", {n}, i32);
    Tensor y = x.slice(0, start.written, end.written, step);
    switch (dice.between(0, 3)) {
      case 0:
        y = y.flip({0});
        std::reverse(want.begin(), want.end());
        break;
      case 1:
        y = y.sum();
        want = {std::accumulate(want.begin(), want.end(), 0.0)};
        break;
      case 2:
        y = y + y.size(0);
        for (double& each : want) each += want.size();
        break;
      default: break;
    }
    const Array given = tabulate(i32, {length}, [](const Sizes& i) { return i[0]; });
    EXPECT_NO_THROW(EXPECT_EQ(built({x, k, y}).run({given, scalar})[0].values(), want));
  }
}

}  // namespace
}  // namespace heddle::test
