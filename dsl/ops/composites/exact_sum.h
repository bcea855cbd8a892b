// The exact sum of floats of up to 32 bits. Each term is a whole number of 2^-159, and is added as
// that integer, in digits of 24 bits that have room to put off their carries. Integer sums do not
// depend on their order, so neither does this. prelude/bin_sums.cuh keeps the same digits.
#pragma once

#include <heddle/reduce.h>

namespace heddle::ops {

constexpr int kDigitBits = 24, kDigits = 12;
// The place of 2^-149 in the lowest digit. Terms near 1 then lie in the middle of theirs, where
// they seldom overflow its 32 bits in shared memory.
constexpr int kLowestBit = 10;
constexpr int kHasTerms = 1, kHasInfinity = 2, kHasMinusInfinity = 4, kHasNan = 8;

/// Digits, and flags last, of a sum in shared memory.
constexpr int kBinSumRows = 14;

/// Takes f32 terms. Its results are digits, the lowest first, and then flags.
TupleReducer exact_sum();

/// `old` plus such a sum, rounded once. If there were no terms but -0, `old` keeps its bits.
Expr plus_exact_sum(const Expr& old, const Values& sum);

}  // namespace heddle::ops
