// The rules of reductions, scans, placements and the composites.
#include "tests/dsl/ops/gradients/differences.h"

namespace heddle::test {
namespace {

using State = Reducer::State;
using ::testing::ElementsAre;

class GradientsOfCombinations : public OnEachTarget {
 protected:
  void check(const std::vector<Tensor>& outputs, int order = 1) const {
    const auto builder = [](const Schedule& s, const std::vector<Argument>& all) {
      return built(s, all);
    };
    EXPECT_TRUE(point.has_right_gradients(outputs, builder, order));
  }

  // The gradients of the sums of the outputs.
  Arrays of_sums(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs) const {
    std::vector<Tensor> ones;
    for (const Tensor& y : outputs) ones.push_back(Tensor::full(y.shape(), 1));
    const std::vector<Tensor> g = gradients(outputs, ones, inputs);
    return built(default_schedule(g), point.signature(g)).run(point.arguments());
  }

  Point point;
};
INSTANTIATE_TEST_SUITE_P(, GradientsOfCombinations,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(GradientsOfCombinations, OfReductions) {
  const Tensor x = point.input({3, 5});
  const std::vector<Tensor> moments = reduce({x}, 1, TupleReducer::mean_and_variance());
  check({x.mean(0), x.softmax(1), x.logsumexp(1), moments[0], moments[1]});
}

TEST_P(GradientsOfCombinations, OfAReducerOfNoKnownForm) {
  const Reducer pairs{
      [](const Expr& term, const Expr&) { return State{term, Expr(0.0)}; },
      [](const std::vector<Type>&) { return State(2, Expr(0.0)); },
      [](const State& a, const State& b) { return State{a[0] + b[0], a[1] + b[1] + a[0] * b[0]}; },
      [](const State& state) { return state[1]; }};
  check({reduce(point.input({2, 6}), 1, pairs)});
}

TEST_P(GradientsOfCombinations, OfProductsWithZerosTwice) {
  const Tensor kept = point.given({3, 3}, f64, {1, 1, 1, 0, 1, 1, 0, 1, 0}),
               x = point.input({3, 3});
  // Some terms are 0 here, but still move with x.
  const Tensor offset = point.input({3, 3}, 0, 0);
  check({reduce(x * kept + offset, 1, Reducer::prod())}, 2);
}

TEST_P(GradientsOfCombinations, OfScans) {
  TupleReducer affine;
  affine.identity = [](const std::vector<Type>&) { return State{Expr(1.0), Expr(0.0)}; };
  affine.combine = [](const State& p, const State& q) {
    return State{p[0] * q[0], p[1] * q[0] + q[1]};
  };
  affine.is_commutative = false;
  const Tensor a = point.input({2, 7}), b = point.input({2, 7});
  const Tensor firsts = point.given({7}, boolean, {1, 0, 0, 1, 0, 1, 0});
  const ScanOptions options = ScanOptions(ScanKind::exclusive).reversed().restarting_at(firsts);
  check({scan({a, b}, 1, affine)[1], scan(b, 1, Reducer::sum(), options)});
}

TEST_P(GradientsOfCombinations, OfPlacementsAndSums) {
  const Tensor base = point.input({4, 2}), x = point.input({5, 2}), weight = point.input({5});
  const Tensor slot = point.given({5}, i64, {2, -1, 0, 7, 3}),
               token = point.given({5}, i32, {2, -1, 0, 2, 2});
  const auto into = [&](const Tensor& index) {
    return [&](const Expr& e, const Expr& j) {
      return Placed{index(e) != -1, {index(e), j}, x(e, j) * weight(e)};
    };
  };
  check({place_into(base, x.shape(), into(slot)), accumulate(base, {x.shape(), into(token)})});
}

TEST_P(GradientsOfCombinations, OfSegments) {
  const Tensor x = point.input({7, 2}), counts = point.given({7}, boolean, {1, 1, 0, 1, 1, 1, 1});
  const Segments segments = segments_of(point.given({4}, i64, {1, 4, 4, 6}), 7, true);
  check({reduce_segments(
      "sums", segments, {2}, Reducer::sum(),
      [&](const Expr& p, const Expr& j) { return exp(x(p, j)); },
      [&](const Expr& p) { return counts(p); })});
}

// The figures are those of PyTorch's formulas for amax, max along an axis, and cummax.
TEST_P(GradientsOfCombinations, ShareTiesAsPyTorchDoes) {
  const std::vector<double> row{3, 1, 3, 3, 2, 3};
  const Tensor a = point.given({6}, f32, row), b = point.given({6}, bf16, row),
               c = point.given({6}, f32, row);
  const Arrays got = of_sums(
      {a.max(), reduce({b}, 0, TupleReducer::max_and_position())[0], scan(c, 0, Reducer::max())},
      {a, b, c});
  EXPECT_THAT(got[0].values(), ElementsAre(0.25, 0, 0.25, 0.25, 0, 0.25));
  EXPECT_THAT(got[1].values(), ElementsAre(1, 0, 0, 0, 0, 0));
  EXPECT_THAT(got[2].values(), ElementsAre(2, 0, 1, 2, 0, 1));
}

TEST_P(GradientsOfCombinations, CountTheOldValueAmongTheTiesOfAScatter) {
  const Tensor x = point.given({3}, f32, {5, 1, 7}),
               source = point.given({5}, f32, {5, 5, 2, 5, 0});
  const Tensor index = point.given({5}, i32, {0, 0, 1, 0, 1});
  const Arrays got = of_sums({scatter_reduce(x, 0, index, source, Reduce::amax)}, {x, source});
  EXPECT_THAT(got[0].values(), ElementsAre(0.25, 0, 1));
  EXPECT_THAT(got[1].values(), ElementsAre(0.25, 0.25, 1, 0.25, 0));
}

TEST_P(GradientsOfCombinations, GiveAllToTheFirstGreatestRowOfABag) {
  const Tensor table = point.given({3, 2}, f32, {4, 1, 4, 2, 0, 2});
  const Tensor y = embedding_bag(table, {point.given({1, 3}, i64, {1, 2, 0})}, BagMode::max);
  EXPECT_THAT(of_sums({y}, {table})[0].values(), ElementsAre(0, 0, 1, 1, 0, 0));
}

}  // namespace
}  // namespace heddle::test
