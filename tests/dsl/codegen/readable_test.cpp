#include <sstream>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

void expect_readable(const std::vector<Argument>& arguments) {
  std::istringstream lines(
      build(default_schedule(*arguments.back().output), arguments, Target::sim()).cuda_source());
  for (std::string line; std::getline(lines, line);) {
    EXPECT_LE(line.size(), 120) << line;
    EXPECT_THAT(line, Not(ContainsRegex("[-+] -[0-9]|(>>|<<) 0U|\\bt[0-9]* = ")));
  }
}

TEST(GeneratedCuda, HasShortLinesAndValuesWithNames) {
  const Tensor x = placeholder(
      "activations", {Size("batch"), Size("channels"), Size("height"), Size("width")}, bf16);
  expect_readable({x, pad(x, {130, 1, 2, 3, 1, 1}, PadMode::reflect)});
  const Tensor table = placeholder("table", {Size("rows"), 128}, bf16);
  const Tensor index = placeholder("index", {Size("entries")}, i64);
  const Tensor source = placeholder("source", {Size("entries"), 128}, bf16);
  expect_readable({table, index, source, index_add(table, 0, index, source)});
}

TEST(GeneratedCuda, SubtractsAConstant) {
  const Tensor x = placeholder("x", {1}, f32);
  const Tensor y = compute("y", {}, [&] { return x(0) + -1.5f; });
  EXPECT_THAT(first_variant(build(default_schedule(y), {x, y}, Target::sim())),
              HasSubstr("x_v - 1.5f"));
}

}  // namespace
}  // namespace heddle::test
