// What the graph keeps, and for how long.
#include "dsl/graph/reads.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/ops/library/padding.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

HEDDLE_TEST_ON_EACH_TARGET(Graph);

TEST_P(Graph, AnExpressionKeepsWhatItReadsAlive) {
  const Tensor x = placeholder("x", {3}, f32);
  const Expr total =
      reduce("total", map("doubled", x, [](const Expr& v) { return v * 2; }), 0, Reducer::sum())();
  const Tensor y = compute("y", {3}, [&](const Expr& i) { return x(i) + total; });
  EXPECT_THAT(built({x, y}).run({Array::of(f32, {3}, {1, 2, 3})})[0].values(),
              ElementsAre(13, 14, 15));
}

TEST(GraphNodes, GoWithTheLastTensorOrExpressionThatNeedsThem) {
  std::weak_ptr<const graph::Node> input, padded;
  Expr read;
  {
    const Tensor x = placeholder("x", {3}, f32);
    const Tensor y = pad(x, {1, 1}, PadMode::reflect);
    build(default_schedule(y), {x, y}, Target::sim());
    input = x.node().weak_from_this();
    padded = y.node().weak_from_this();
    read = y(0);
  }
  EXPECT_FALSE(input.expired() || padded.expired());
  read = Expr();
  EXPECT_TRUE(input.expired() && padded.expired());
}

TEST_P(Graph, AReducerIsNotCalledAfterItsUse) {
  bool is_over = false;
  Reducer reducer = Reducer::sum();
  reducer.combine = [&](const Reducer::State& a, const Reducer::State& b) {
    EXPECT_FALSE(is_over);
    return Reducer::State{a[0] + b[0]};
  };
  const Tensor x = placeholder("x", {Size("n")}, i32);
  const Tensor running = scan("running", x, 0, reducer);
  const Tensor y = reduce("y", running, 0, reducer);
  is_over = true;
  EXPECT_EQ(built({x, y}).run({Array::of(i32, {3}, {1, 2, 3})})[0].get(0), 1 + 3 + 6);
}

TEST_P(Graph, AReducerMayReadATensorAsATermEnters) {
  const Size n("n");
  const Tensor x = placeholder("x", {n}, i32), weights = placeholder("weights", {n}, i32);
  Reducer weighted = Reducer::sum();
  weighted.enter = [&](const Expr& term, const Expr& at) {
    return Reducer::State{term * weights(at)};
  };
  const Module module = built({x, weights, reduce("y", x, 0, weighted)});
  EXPECT_EQ(
      module.run({Array::of(i32, {3}, {1, 2, 3}), Array::of(i32, {3}, {100, 10, 1})})[0].get(0),
      123);

  Reducer scaled = Reducer::sum();
  scaled.result = [&](const Reducer::State& state) { return state[0] * weights(0); };
  EXPECT_THAT([&] { built({x, weights, reduce("y", x, 0, scaled)}); },
              refuses("y: its reducer reads weights", "in a later stage"));
}

TEST(GraphNodes, TagAReducerByWhatItDoes) {
  using Tag = graph::TracedReducer::Tag;
  const auto tag = [](const Reducer& reducer) {
    return graph::TracedReducer("y", TupleReducer::of(reducer), {bf16}).tag();
  };
  EXPECT_EQ(tag(Reducer::sum()), Tag::sum);
  EXPECT_EQ(tag(Reducer::prod()), Tag::prod);
  EXPECT_EQ(tag(Reducer::max()), Tag::max);
  EXPECT_EQ(tag(Reducer::min()), Tag::min);
  EXPECT_EQ(tag(Reducer::argmax()), Tag::argmax);
  Reducer changed = Reducer::sum();
  changed.result = [](const Reducer::State& state) { return sqrt(state[0]); };
  EXPECT_EQ(tag(changed), Tag::custom);
}

TEST_P(Graph, SeveralOutputsAreOneNodeAndOneKernelWhicheverAreNeeded) {
  const Tensor a = placeholder("a", {3}, i32), b = placeholder("b", {3}, i32),
               c = placeholder("c", {3}, i32);
  const auto defined = [&] {
    return place_into("y", {a, b, c}, {1}, [&](const Expr&) {
      const Expr yes = cast(boolean, 1);
      return std::vector<Placed>{{yes, {0}, b(0)}, {yes, {1}, c(1)}, {yes, {2}, a(2)}};
    });
  };
  const std::vector<Tensor> all = defined();
  EXPECT_EQ(&all[0].node(), &all[2].node());
  EXPECT_NE(all[0], all[2]);

  const Module module = built({a, b, c, defined()[2]});
  const Arrays results = module.run({Array::of(i32, {3}, {1, 2, 3}), Array::of(i32, {3}, {4, 5, 6}),
                                     Array::of(i32, {3}, {7, 8, 9})});
  EXPECT_THAT(results[0].values(), ElementsAre(7, 8, 3));
  EXPECT_EQ(count_of(module.loops(), "kernel y:"), 1);
}

TEST_P(Graph, TwoChecksWithOneMessageReportOnlyWhereOneFails) {
  const Tensor x = placeholder("x", {2, 20}, i32);
  const Tensor y = compute("y", {20}, [&](const Expr& i) {
    return check_data(x(0, i) >= 0, "x is negative") && check_data(x(1, i) >= 0, "x is negative");
  });
  const Module module = built({x, y});
  const Array values(i32, {2, 20});
  EXPECT_THAT(module.run({values})[0].values(), ::testing::Each(1));
  values.set(39, -1);
  EXPECT_THAT([&] { module.run({values}); }, refuses("x is negative"));
}

template <typename Operator>
const Operator& operator_of(const Tensor& tensor) {
  return dynamic_cast<const Operator&>(*graph::output_of(tensor).made_by);
}

TEST(GraphNodes, RememberTheOperatorThatMadeThem) {
  const Tensor x = placeholder("x", {8, 4}, bf16), source = placeholder("source", {5, 4}, bf16);
  const Tensor index = placeholder("index", {5}, i64);

  const Tensor padded = pad(x, {1, 2}, PadMode::reflect);
  EXPECT_EQ(operator_of<ops::Pad>(padded).text(), "pad[reflect]");
  EXPECT_EQ(known_value(operator_of<ops::Pad>(padded).pads[1]), 2);
  EXPECT_THAT(operator_of<ops::Pad>(padded).inputs, ElementsAre(x));

  const Entries entries{source.shape(), [&](const Expr& e, const Expr& j) {
                          return Placed{cast(boolean, 1), {index(e), j}, source(e, j)};
                        }};
  const Tensor added = accumulate("added", x, entries);
  const auto& sum = operator_of<ops::Accumulate>(added);
  EXPECT_EQ(sum.text(), "accumulate[deterministic]");
  EXPECT_THAT(sum.inputs, ElementsAre(x, index, source));
  EXPECT_THAT(sum.outputs, ElementsAre(graph::id_of(added)));
  EXPECT_EQ(graph::as_read(sum.entries.entry.value)->tensor, source);

  const Tensor greatest =
      combine_into("greatest", x, entries, Reducer::max(),
                   [](const Expr& old, const Expr& most, const Expr&) { return max(old, most); });
  EXPECT_EQ(operator_of<ops::CombineInto>(greatest).text(), "combine_into[max]");

  const Grouping grouping = group_by("groups", index, 8);
  EXPECT_EQ(&operator_of<ops::GroupBy>(grouping.order),
            &operator_of<ops::GroupBy>(grouping.starts));
  EXPECT_THAT(operator_of<ops::GroupBy>(grouping.order).inputs, ElementsAre(index));

  const Tensor totals = reduce_segments("totals", grouping.segments(), {4}, Reducer::sum(),
                                        [&](const Index& i) { return source(i); });
  EXPECT_EQ(operator_of<ops::ReduceSegments>(totals).text(), "reduce_segments[sum]");
  EXPECT_THAT(operator_of<ops::ReduceSegments>(totals).inputs,
              ::testing::IsSupersetOf({source, grouping.starts}));
}

}  // namespace
}  // namespace heddle::test
