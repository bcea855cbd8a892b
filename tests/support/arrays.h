// Making and comparing test data.
#pragma once

#include <gmock/gmock.h>
#include <heddle/array.h>

namespace heddle::test {

using Sizes = Array::Sizes;

/// Normally distributed floats, or small integers. Every call gives other values.
Array random_values(Type type, const Sizes& shape, const Layout& layout = {});
/// Any bit pattern, NaNs too. Bools are 0 or 1.
Array random_bits(Type type, const Sizes& shape, const Layout& layout = {});
/// Full of a pattern that no test computes, so that an element that is never written shows.
Array poisoned(Type type, const Sizes& shape, const Layout& layout = {});

/// The same values: one element past an aligned address; with gaps between them; with every axis
/// reversed in memory; and column-major.
Array misaligned(const Array& array);
Array with_gaps(const Array& array);
Array backwards(const Array& array);
Array column_major(const Array& array);

Shape shape_of(const Sizes& sizes);
Sizes coordinates_of(int64_t position, const Sizes& shape);
int64_t position_of(const Sizes& coordinates, const Sizes& shape);

/// An array whose element at each index is `element` of that index, rounded once.
Array tabulate(Type type, const Sizes& shape, const std::function<double(const Sizes&)>& element);

::testing::AssertionResult same_bits(const Array& got, const Array& want);
/// Like same_bits, but any NaN equals any other.
::testing::AssertionResult same_values(const Array& got, const Array& want);
/// |got - want| <= atol + rtol * |want|, or both are the same infinity, or NaN.
::testing::AssertionResult close_to(const Array& got, const Array& want, double rtol, double atol);

/// Half the distance between bf16 values, relative to them, and a little for the fp32 sums before.
constexpr double kOneRounding = 0x1p-8 * 1.01;

}  // namespace heddle::test
