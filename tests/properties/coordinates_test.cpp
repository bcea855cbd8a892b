// Random integer arithmetic on coordinates alone, which is what Halide rewrites most, against the
// same in wrapping C++. HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs.
#include <cmath>

#include "runtime/text.h"
#include "tests/properties/dice.h"
#include "tests/properties/seeds.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

struct Term {
  std::string text;
  std::function<Expr(const Index&)> written;
  std::function<int32_t(const Sizes&)> value;
};

template <typename Write, typename Mean>
Term joined(const char* name, const Term& a, const Term& b, Write write, Mean mean) {
  return {cat(name, "(", a.text, ", ", b.text, ")"),
          [=](const Index& i) { return Expr(write(a.written(i), b.written(i))); },
          [=](const Sizes& i) {
            return static_cast<int32_t>(mean(int64_t{a.value(i)}, int64_t{b.value(i)}));
          }};
}

Term literal(int value) {
  return {cat(value), [=](const Index&) { return Expr(value); },
          [=](const Sizes&) { return value; }};
}

// After the two coordinates, an index here holds the length of a row.
constexpr int kLength = 2;
constexpr int kTableSize = 97, kOutside = -5;

int64_t floor_div(int64_t x, int64_t y) {
  return x / y - (x % y < 0 ? 1 : 0);
}

int64_t floor_mod(int64_t x, int64_t y) {
  return x - floor_div(x, y) * y;
}

// Most of its leaves are the `usual` axis, since it takes two of one axis to run against each
// other.
Term random_term(Dice& dice, int depth, int usual) {
  if (depth == 0) {
    const int axis = dice.one_in(12) ? kLength : dice.one_in(5) ? 1 - usual : usual;
    return {cat("i", axis), [=](const Index& i) { return i[axis]; },
            [=](const Sizes& i) { return static_cast<int32_t>(i[axis]); }};
  }
  const Term a = random_term(dice, dice.one_in(4) ? 0 : depth - 1, usual);
  const int size = dice.one_in(3) ? dice.pick<int>({2, 3, 4, 8})
                                  : static_cast<int>(std::exp2(dice.between(0, 3099) / 100.0));
  const auto other = [&] { return random_term(dice, depth - 1, usual); };
  const auto term_or_literal = [&] { return dice.one_in(2) ? literal(size) : other(); };
  const auto most = [](const auto& x, const auto& y) { return max(x, y); };
  const auto greater = [](int64_t x, int64_t y) { return std::max(x, y); };
  const auto least = [](const auto& x, const auto& y) { return min(x, y); };
  const auto below = [](const Expr& x, const Expr& y) { return cast(i32, x < y); };
  const auto lesser = [](int64_t x, int64_t y) { return std::min(x, y); };
  switch (dice.between(0, 15)) {
    case 0: return joined("mul", a, literal(size), std::multiplies(), std::multiplies());
    case 1: return joined("mul", a, literal(-size), std::multiplies(), std::multiplies());
    case 2:
    case 3: return joined("div", a, literal(size), std::divides(), floor_div);
    case 4: return joined("min", a, term_or_literal(), least, lesser);
    case 5: return joined("add", a, literal(size), std::plus(), std::plus());
    case 6: return joined("add", a, other(), std::plus(), std::plus());
    case 7: return joined("less", a, other(), below, std::less());
    case 8: return joined("mod", a, literal(size), std::modulus(), floor_mod);
    case 9: return joined("max", a, term_or_literal(), most, greater);
    case 10: return joined("mul", a, other(), std::multiplies(), std::multiplies());
    case 11: {
      const Term limit = term_or_literal(), then = other(), otherwise = term_or_literal();
      return {cat("(", a.text, " < ", limit.text, " ? ", then.text, " : ", otherwise.text, ")"),
              [=](const Index& i) {
                return select(a.written(i) < limit.written(i), then.written(i),
                              otherwise.written(i));
              },
              [=](const Sizes& i) {
                return (a.value(i) < limit.value(i) ? then : otherwise).value(i);
              }};
    }
    case 12: {
      const auto same = [](const Expr& x, const Expr& y) { return cast(i32, x == y); };
      return joined("same", a, other(), same, std::equal_to());
    }
    case 13: {
      // A term that is used twice gets a name, which keeps the first rewrites out of it.
      const Term gap = joined("sub", a, other(), std::minus(), std::minus());
      const Term half = joined("div", gap, literal(size), std::divides(), floor_div);
      const Term rest =
          joined("sub", dice.one_in(2) ? half : gap, other(), std::minus(), std::minus());
      return joined("xor", rest, gap, std::bit_xor(), std::bit_xor());
    }
    default: return joined("sub", a, other(), std::minus(), std::minus());
  }
}

// An address stays open to Halide under other rules than a value. Element p of the table is p * p.
Term read_at(Dice& dice, const Tensor& table, const Term& at) {
  const auto read = [&](const char* name, const auto& write, auto place) {
    return Term{cat(name, "(", at.text, ")"), [=](const Index& i) { return write(at.written(i)); },
                [=](const Sizes& i) {
                  const auto p = static_cast<int32_t>(place(at.value(i)));
                  return p >= 0 && p < kTableSize ? p * p : kOutside;
                }};
  };
  switch (dice.between(0, 2)) {
    case 0:
      return read(
          "read_wrapped", [=](const Expr& p) { return table(p % kTableSize); },
          [](int p) { return floor_mod(p, kTableSize); });
    case 1:
      return read(
          "read_clamped", [=](const Expr& p) { return table(clamp(p, 0, kTableSize - 1)); },
          [](int p) { return std::clamp(p, 0, kTableSize - 1); });
    default:
      return read(
          "read_or", [=](const Expr& p) { return table.read_or({p}, kOutside); },
          [](int p) { return p; });
  }
}

// Tests of where an element lies, as a pad makes them.
Term random_condition(Dice& dice, int depth, int length) {
  if (depth == 0) {
    const int shift = dice.one_in(4) ? dice.pick<int>({INT32_MIN, -(1 << 30), INT32_MAX - length})
                                     : dice.between(-3, 3);
    const int place = dice.one_in(2) ? dice.between(0, 3) : dice.between(0, length);
    Term a = joined("add", random_term(dice, 0, 1), literal(shift), std::plus(), std::plus());
    Term b = dice.one_in(4) ? random_term(dice, 1, 1) : literal(shift + place);
    if (dice.one_in(2)) std::swap(a, b);
    switch (dice.between(0, 3)) {
      case 0: return joined("less", a, b, std::less(), std::less());
      case 1: return joined("at_most", a, b, std::less_equal(), std::less_equal());
      case 2: return joined("equal", a, b, std::equal_to(), std::equal_to());
      default: return joined("differ", a, b, std::not_equal_to(), std::not_equal_to());
    }
  }
  const Term a = random_condition(dice, depth - 1, length);
  const Term b = random_condition(dice, dice.between(0, depth - 1), length);
  const auto neither = [](const auto& x, const auto& y) { return !(x || y); };
  switch (dice.between(0, 2)) {
    case 0: return joined("both", a, b, std::logical_and(), std::logical_and());
    case 1: return joined("either", a, b, std::logical_or(), std::logical_or());
    default: return joined("neither", a, b, neither, neither);
  }
}

// With no lanes, it is the default schedule. The vectors of a flat loop cross the ends of rows.
Schedule in_tiles(const Tensor& y, int lanes, bool is_flat) {
  if (lanes == 0) return default_schedule(y);
  Schedule schedule(y);
  const auto [rest, vector] =
      schedule[y].split(is_flat ? schedule[y].fuse_all() : schedule[y].axis(1), lanes);
  const auto [block, thread] = schedule[y].split(rest, 64);
  schedule[y].bind(block, block_x).bind(thread, thread_x).vectorize(vector);
  return schedule;
}

struct Setting {
  int rows, length;
  Tensor x;  // which gives the length
  int lanes;
  bool is_flat, is_summed;
  Tensor table = placeholder("table", {kTableSize}, i32);
};

// One kernel hashes them all, since a build takes far longer than a term.
Tensor computed(const std::vector<Term>& terms, const Setting& in) {
  const Tensor hashes = compute("y", {in.rows, in.x.size(0)}, [&](const Index& i) {
    Expr hash = cast(u32, 0);
    for (const Term& term : terms)
      hash = hash * 31 ^ cast(u32, term.written({i[0], i[1], in.x.size(0)}));
    return hash;
  });
  return in.is_summed ? reduce("sums", hashes, 1, Reducer::sum()) : hashes;
}

Array expected(const std::vector<Term>& terms, const Setting& in) {
  const auto hash_at = [&](const Sizes& i) {
    uint32_t hash = 0;
    for (const Term& term : terms)
      hash = hash * 31 ^ static_cast<uint32_t>(term.value({i[0], i[1], in.length}));
    return hash;
  };
  if (!in.is_summed) return tabulate(u32, {in.rows, in.length}, hash_at);
  return tabulate(u32, {in.rows}, [&](const Sizes& i) {
    uint32_t sum = 0;
    for (int column = 0; column < in.length; ++column) sum += hash_at({i[0], column});
    return sum;
  });
}

HEDDLE_TEST_ON_EACH_TARGET(RandomCoordinates);

TEST_P(RandomCoordinates, WrapAroundAsWritten) {
  const auto [first, last] = seeds_or("1-20");
  const Array squares = tabulate(i32, {kTableSize}, [](const Sizes& i) { return i[0] * i[0]; });
  for (uint64_t seed = first; seed <= last; ++seed) {
    Dice dice(seed);
    const int rows = dice.one_in(3) ? 1 : 5, length = dice.pick<int>({3, 17, 61, 3000});
    const Tensor x = placeholder("x", {dice.one_in(3) ? Expr(length) : Expr(Size("n"))}, i32);
    const int lanes = dice.pick<int>({0, 1, 4, 8, 16});
    const Setting in{rows, length, x, lanes, !dice.one_in(3), lanes == 0 && dice.one_in(2)};
    std::vector<Term> terms(16);
    for (Term& term : terms) {
      const int usual = dice.between(0, 1);
      term = random_term(dice, dice.between(2, 4), usual);
      if (dice.one_in(4)) term = read_at(dice, in.table, term);
    }
    for (int i = 0; i < 8; ++i) terms.push_back(random_condition(dice, dice.between(0, 2), length));

    const auto is_right = [&](const std::vector<Term>& some) -> testing::AssertionResult {
      try {
        const Tensor y = computed(some, in);
        const Module module = built(in_tiles(y, lanes, in.is_flat), {x, in.table, y});
        const Array got = module.run({Array(i32, {length}), squares})[0];
        return same_bits(got, expected(some, in));
      } catch (const Error& error) {
        return testing::AssertionFailure() << error.what();
      }
    };
    if (is_right(terms)) continue;
    for (size_t at = terms.size(); at-- > 0 && terms.size() > 1;) {
      std::vector<Term> fewer = terms;
      fewer.erase(fewer.begin() + static_cast<int>(at));
      if (!is_right(fewer)) terms = fewer;
    }
    ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << is_right(terms).message() << "\nof " << rows
                  << " rows of " << x.size(0) << ", with " << lanes << (in.is_flat ? " flat" : "")
                  << " lanes and the terms\n"
                  << join(terms, "\n", [](const Term& term) { return term.text; });
  }
}

}  // namespace
}  // namespace heddle::test
