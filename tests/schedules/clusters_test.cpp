#include <cstring>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

class Clusters : public OnEachTarget {
 protected:
  void SetUp() override {
    OnEachTarget::SetUp();
    if (GetParam() == Target::Kind::cuda && has_gpu() && tested_gpu().arch < 90) GTEST_SKIP();
  }
};
INSTANTIATE_TEST_SUITE_P(, Clusters, ::testing::Values(Target::Kind::sim, Target::Kind::cuda),
                         target_label);

// Each element's distance from the greatest of its row, and that one's place.
struct Centred {
  Centred(int blocks, int threads, int rows) {
    const std::vector<Tensor> best = reduce({x}, 1, TupleReducer::max_and_position());
    y = compute("y", x.shape(), [&](Expr i, Expr j) { return x(i, j) - best[0](i) + best[1](i); });
    Schedule& s = schedule.emplace(y);
    const auto [block, row] = s[y].split(s[y].axis(0), rows);
    s[y].bind(block, block_x).bind(row, thread_y);
    for (const auto& [stage, along] :
         {std::pair{s[y], s[y].axis(1)}, {s[best[0]].compute_at(row), s[best[0]].reduce_axis()}}) {
      Stage part = stage;
      const auto [rest, thread] = part.split(along, threads);
      part.bind(thread, thread_x).bind(part.split(rest, blocks).inner, cluster_block);
    }
  }

  Tensor x = placeholder("x", {Size("n"), Size("d")}, f32), y = x;
  std::optional<Schedule> schedule;
};

TEST_P(Clusters, BlocksReduceARowTogether) {
  const Array input = tabulate(
      f32, {5, 301}, [](const Sizes& i) { return i[1] == 60 * i[0] + 7 ? 100 : i[1] % 13; });
  const Array want = tabulate(f32, input.shape(), [&](const Sizes& i) {
    return input.get(i[0] * 301 + i[1]) - 100 + static_cast<double>(60 * i[0] + 7);
  });
  for (const auto& [blocks, threads, rows] : {std::tuple{8, 64, 1}, {3, 2, 4}, {2, 32, 2}}) {
    const Centred op(blocks, threads, rows);
    EXPECT_TRUE(same_values(built(*op.schedule, {op.x, op.y}).run({input})[0], want)) << blocks;
  }
}

uint32_t format_of(const std::string& bundle) {
  uint32_t format = 0;
  std::memcpy(&format, bundle.data() + 8, sizeof format);
  return format;
}

TEST(ClusterBundles, HaveFormat2AndOthersKeepFormat1) {
  const Centred with(4, 32, 1), without(1, 32, 1);
  const Module module = build(*with.schedule, {with.x, with.y}, Target::cuda(90));
  EXPECT_EQ(format_of(module.bundle()), 2);
  EXPECT_EQ(format_of(build(*without.schedule, {without.x, without.y}, Target::cuda(90)).bundle()),
            1);
  const TemporaryFolder folder("heddle-test");
  module.save(folder / "y.heddle");
  EXPECT_THAT(Module::load(folder / "y.heddle").describe(),
              ::testing::HasSubstr("in clusters of 4"));
}

TEST(ClusterRefusals, NameTheLimit) {
  const Centred legal(4, 32, 1), large(9, 32, 1);
  EXPECT_THAT([&] { build(*legal.schedule, {legal.x, legal.y}, Target::sim(80)); },
              refuses("uses clusters, which sm_80 does not have"));
  EXPECT_THAT([&] { build(*large.schedule, {large.x, large.y}, Target::sim()); },
              refuses("a cluster of 9 blocks; the limit is 8"));
}

}  // namespace
}  // namespace heddle::test
