#include <cstring>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_EACH_TARGET(Warp);

const std::vector<Type>& every_type() {
  static const std::vector<Type> types{boolean, i8,  u8,   i16, u16, i32, u32,
                                       i64,     u64, bf16, f16, f32, f64};
  return types;
}

// [rows, lanes, vector]: four groups of lanes to a block, and the last block partly empty.
Schedule across_lanes(const std::vector<Tensor>& outputs) {
  Schedule s(outputs);
  for (const Tensor& y : outputs) {
    const auto [block, group] = s[y].split(s[y].axis(0), 4);
    s[y].bind(block, block_x).bind(group, warp).bind(s[y].axis(1), lane).vectorize(s[y].axis(2));
  }
  return s;
}

Array moved(const Array& x, const std::function<int64_t(const Sizes&)>& source) {
  Array want(x.type(), x.shape());
  for (int64_t i = 0; i < x.count(); ++i) {
    Sizes at = coordinates_of(i, x.shape());
    const int64_t lane = source(at);
    if (lane >= 0 && lane < x.shape()[1]) at[1] = lane;
    std::memcpy(want.address(i), x.address(position_of(at, x.shape())), x.type().bytes());
  }
  return want;
}

TEST_P(Warp, ShufflesMoveEveryTypeAndVectorsOfIt) {
  const std::vector<Sizes> shapes{{5, 32, 1}, {6, 8, 3}, {3, 20, 4}};
  size_t turn = 0;
  for (const Type type : every_type()) {
    for (int times = 0; times < (type.is_bool() || type.is_bfloat() ? 3 : 1); ++times) {
      const Sizes& shape = shapes[turn++ % shapes.size()];
      const Tensor x = placeholder("x", shape_of(shape), type);
      const std::vector<Tensor> moves{
          shuffle(x, 1, [](const Index& i) { return 3 * i[1] + i[0] + i[2]; }), broadcast(x, 1, 5),
          shuffle_up(x, 1, 2), shuffle_down(x, 1, 3), shuffle_xor(x, -2, 6)};
      std::vector<Tensor> outputs;
      std::vector<Argument> arguments{x};
      for (const Tensor& move : moves) {
        outputs.push_back(map(move.name() + "_out", move, [](const Expr& v) { return v; }));
        arguments.emplace_back(outputs.back());
      }
      const Module module = built(across_lanes(outputs), arguments);
      if (runs_kernels()) EXPECT_EQ(count_of(first_variant(module), "shuffle<"), 5) << type;
      const Array input = random_bits(type, shape);
      const std::vector<Array> results = module.run({input});
      EXPECT_TRUE(same_bits(
          results[0],
          moved(input, [&](const Sizes& i) { return (3 * i[1] + i[0] + i[2]) % shape[1]; })))
          << type;
      EXPECT_TRUE(same_bits(results[1], moved(input, [](const Sizes&) { return 5; }))) << type;
      EXPECT_TRUE(same_bits(results[2], moved(input, [](const Sizes& i) { return i[1] - 2; })))
          << type;
      EXPECT_TRUE(same_bits(results[3], moved(input, [](const Sizes& i) { return i[1] + 3; })))
          << type;
      EXPECT_TRUE(same_bits(results[4], moved(input, [](const Sizes& i) { return i[1] ^ 6; })))
          << type;
    }
  }
}

TEST_P(Warp, VotesTakeEveryType) {
  const std::vector<Sizes> shapes{{5, 32, 2}, {7, 4, 1}, {5, 20, 1}};
  size_t turn = 0;
  for (const Type type : every_type()) {
    const Sizes& shape = shapes[turn++ % shapes.size()];
    const Tensor x = placeholder("x", shape_of(shape), type);
    const std::vector<Tensor> outputs{ballot(x, 1), any(x, 1), all(x, 1)};
    const Module module = built(across_lanes(outputs), {x, outputs[0], outputs[1], outputs[2]});
    if (runs_kernels()) EXPECT_EQ(count_of(first_variant(module), "ballot<"), 3) << type;
    // Row 0 is all zeros, and row 1 has none.
    const Array input = tabulate(
        type, shape, [](const Sizes& i) { return i[0] < 2 ? i[0] : (i[1] * i[0] + i[2]) % 3; });
    const Array votes = tabulate(u32, shape, [&](const Sizes& i) {
      double bits = 0;
      for (int64_t lane = 0; lane < shape[1]; ++lane) {
        if (input.get(position_of({i[0], lane, i[2]}, shape)) != 0) bits += std::exp2(lane);
      }
      return bits;
    });
    const auto where_votes = [&](const std::function<bool(double)>& test) {
      return tabulate(boolean, shape,
                      [&](const Sizes& i) { return test(votes.get(position_of(i, shape))); });
    };
    const std::vector<Array> results = module.run({input});
    EXPECT_TRUE(same_bits(results[0], votes)) << type;
    EXPECT_TRUE(same_bits(results[1], where_votes([](double bits) { return bits > 0; }))) << type;
    EXPECT_TRUE(same_bits(
        results[2], where_votes([&](double bits) { return bits + 1 == std::exp2(shape[1]); })))
        << type;
  }
}

TEST_P(Warp, ACollectiveKeepsItsMeaningOffTheLanes) {
  const Tensor x = placeholder("x", {Size("n"), 8}, bf16);
  const Module module = built({x, silu(shuffle_xor(x, 1, 1))});
  if (runs_kernels()) EXPECT_EQ(count_of(module.cuda_source(), "shuffle<"), 0);
  EXPECT_EQ(module.run({Array::of(bf16, {1, 8}, {0, 64, 0, 0, 0, 0, 0, 0})})[0].get(0), 64);
}

TEST(WarpDefinition, NeedsAnAxisThatFitsAWarp) {
  EXPECT_THAT([] { ballot(placeholder("x", {33}, boolean), 0); },
              refuses("constant size of 1 to 32, not 33"));
}

}  // namespace
}  // namespace heddle::test
