// A program that defined these names for itself, before Heddle had them, still gets its own.
#include <heddle/heddle.h>

#include <gtest/gtest.h>

#include <cmath>

using namespace heddle;
using namespace Halide;

namespace {

const int var = 1, mean = 2, where = 3, full = 4, stack = 5, slice = 6, topk = 7;

Expr rsqrt(const Expr& /*x*/) {
  return 11;
}
Expr gelu(Expr /*x*/) {  // NOLINT(performance-unnecessary-value-param): as programs do
  return 12;
}
Tensor softmax(const Tensor& x, int /*axis*/) {
  return x;
}
Tensor exp(const Tensor& x) {
  return x;
}

Tensor operator*(const Tensor& x, const Expr& /*factor*/) {
  return x;
}
Tensor placeholder(const Shape& shape, Type type) {
  return heddle::placeholder("own", shape, type);
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& /*b*/) {  // NOLINT(misc-use-internal-linkage)
  return a;
}

TEST(OwnNames, WinOverHeddles) {
  const Tensor x = placeholder("x", {2}, f32), y = placeholder("y", {2}, f32);
  EXPECT_EQ(var + mean + where + full + stack + slice + topk, 28);
  EXPECT_EQ(known_value(rsqrt(x(0))), 11);
  EXPECT_EQ(known_value(gelu(x(0))), 12);
  EXPECT_TRUE(softmax(x, 0) == x && exp(x) == x && x + y == x && x != y);
  EXPECT_TRUE(x * 2 == x && x * Size("n") == x);
  EXPECT_EQ(placeholder({1}, f32).name(), "own");
  EXPECT_EQ(map("m", x, rsqrt).type(), i32);
  EXPECT_EQ(map("m", x, gelu).type(), i32);
  const std::function<Expr(const Expr&)> released = sigmoid;
  EXPECT_EQ(map("m", x, released).type(), f32);
  EXPECT_EQ(log2(8) + fmod(7, 4) + pow(size_t{2}, 3) + exp2(1.0), 16);
}
