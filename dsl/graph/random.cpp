// Random numbers that are functions of a counter, so that no schedule or target changes them.
#include <heddle/math.h>

#include "dsl/graph/checks.h"

namespace heddle {
namespace {

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

}  // namespace

// The mixing steps are those of SplitMix64, and below of MurmurHash3's 32-bit finalizer.
Expr random_word(const std::vector<Expr>& keys) {
  Expr state = Halide::cast(u64, 0);
  for (const Expr& key : keys) {
    state += Halide::cast(u64, key) + Expr(kGoldenRatio);
    state = (state ^ state >> 30) * Expr(uint64_t{0xBF58476D1CE4E5B9});
    state = (state ^ state >> 27) * Expr(uint64_t{0x94D049BB133111EB});
    state = state ^ state >> 31;
  }
  return Halide::cast(u32, state);
}

Expr random_word(const Expr& stream, const Expr& counter) {
  Expr state = Halide::cast(u32, stream) + Halide::cast(u32, counter) * Expr(0x9E3779B9U);
  state = (state ^ state >> 16) * Expr(0x85EBCA6BU);
  state = (state ^ state >> 13) * Expr(0xC2B2AE35U);
  return state ^ state >> 16;
}

Expr round_stochastically(const Expr& value, const Expr& word) {
  if (value.type() != f32 || word.type() != u32)
    refuse("round_stochastically takes an f32 and a u32");
  const Expr raised = Halide::reinterpret(u32, value) + (word >> 16);
  // A carry could turn a NaN into a number.
  const Expr bits = Halide::select(Halide::is_nan(value), Expr(0x7FFFU), raised >> 16);
  return Halide::reinterpret(bf16, Halide::cast(u16, bits));
}

// This is the stream of a SplitMix64 whose seed has been mixed once.
Expr detail::random_bits(const Expr& seed, const Expr& counter) {
  for (const Expr& key : {seed, counter}) {
    if (!key.defined() || key.type().is_float())
      refuse("the seed and the counter of a random number are integers");
  }
  return random_word({seed, Halide::cast(u64, counter) * Expr(kGoldenRatio)});
}

}  // namespace heddle
