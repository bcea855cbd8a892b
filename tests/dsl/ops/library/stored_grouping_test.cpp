// The operators are taken from the registry, as the command line and bundles take them.
#include <map>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Arrays = std::map<std::string, Array>;
using Declare = Tensor (*)(const std::string&, const Array&);

struct Operator {
  std::string name;
  std::vector<std::string> options;
};

// An operator on those of the arrays that it takes.
struct Call {
  Call(const Operator& op, const Arrays& arrays, Declare declare = like) {
    const registry::Entry& entry = registry::find(registry::library(), op.name);
    for (const std::string& name : entry.tensors) {
      if (arrays.count(name) > 0) tensors.push_back(declare(name, arrays.at(name)));
    }
    registry::Options options(op.options);
    options.fixes_scalars = true;
    applied = entry.apply(tensors, options);
  }

  Schedule schedule() const {
    std::vector<Tensor> outputs;
    for (const Argument& output : applied.outputs) outputs.push_back(output.output.value());
    return default_schedule(outputs);
  }

  // It leaves the arrays as they were.
  Arrays run(const Module& module, const Arrays& arrays) const {
    std::vector<Value> inputs;
    for (const Tensor& tensor : tensors) inputs.emplace_back(arrays.at(tensor.name()).copy());
    const std::vector<Array> results = module.run(inputs);
    Arrays named;
    for (size_t i = 0; i < results.size(); ++i) named.emplace(applied.outputs[i].name, results[i]);
    return named;
  }

  std::vector<Tensor> tensors;
  registry::Applied applied;
};

Arrays joined(Arrays first, const Arrays& others) {
  first.insert(others.begin(), others.end());
  return first;
}

Arrays bags_of(int64_t rows, int64_t entries, const std::vector<double>& offsets) {
  const auto bags = static_cast<int64_t>(offsets.size());
  return {{"table", random_values(f32, {rows, 8})},
          {"moment", Array(f32, {rows})},
          {"index", random_index(i64, {entries}, rows, 40)},
          {"offsets", Array::of(i32, {bags}, offsets)},
          {"grad", random_values(f32, {bags, 8})}};
}

Operator adagrad() {
  return {"rowwise_adagrad", {"lr=0.5", "eps=0.01"}};
}

class StoredGrouping : public OnEachTarget {
 protected:
  static Module module_of(const Call& call) {
    return built(call.schedule(), call.applied.signature(call.tensors));
  }

  static Arrays results(const Operator& op, const Arrays& arrays, Declare declare = like) {
    const Call call(op, arrays, declare);
    return call.run(module_of(call), arrays);
  }

  static void expect_same_bits_and_any_content_safe(const Operator& op, const Arrays& arrays,
                                                    const Arrays& grouping,
                                                    Declare declare = like) {
    SCOPED_TRACE(op.name);
    const Arrays all = joined(arrays, grouping);
    const Call call(op, all, declare);
    const Module module = module_of(call);
    if (runs_kernels()) EXPECT_THAT(module.loops(), Not(HasSubstr("sort")));
    // The index is not read, so another changes nothing.
    const Array& index = arrays.at("index");
    const Arrays got =
        call.run(module, joined({{"index", Array(index.type(), index.shape())}}, all));
    for (const auto& [name, want] : results(op, arrays, declare))
      EXPECT_TRUE(same_bits(got.at(name), want)) << name;

    // `sim` throws at any access outside the tensors. Small numbers make segments that have terms.
    for (const int64_t range : {int64_t{1} << 32, 3 * index.count() + 3, int64_t{3}}) {
      Arrays junk;
      for (const auto& [name, part] : grouping) {
        const auto least = static_cast<double>(range > INT32_MAX ? INT32_MIN : -1);
        junk.emplace(name, tabulate(i32, part.shape(), [&](const Sizes&) {
                       return least + static_cast<double>(random_below(range));
                     }));
      }
      EXPECT_NO_THROW(call.run(module, joined(junk, arrays)));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, StoredGrouping,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(StoredGrouping, ServesIndexAddWithSymbolicSizes) {
  const Arrays arrays{{"x", random_values(f32, {30, 8})},
                      {"index", random_index(i64, {300}, 30, 40)},
                      {"source", random_values(f32, {300, 8})}};
  expect_same_bits_and_any_content_safe({"index_add", {"dim=0", "alpha=0.3", "in_place=true"}},
                                        arrays, results({"group_index_add", {"dim=-2"}}, arrays),
                                        symbolic_like);
}

TEST_P(StoredGrouping, OneServesEveryScatter) {
  const Arrays arrays{{"x", random_values(f32, {4, 400})},
                      {"index", random_index(i32, {3, 300}, 400, 70)},
                      {"source", random_values(f32, {5, 310})}};
  const Arrays grouping = results({"group_scatter", {"dim=1"}}, arrays);
  for (const Operator& op : {Operator{"scatter", {"dim=1"}},
                             {"scatter_add", {"dim=1", "in_place=true"}},
                             {"scatter_reduce", {"dim=1", "reduce=mean"}}})
    expect_same_bits_and_any_content_safe(op, arrays, grouping);
}

TEST_P(StoredGrouping, ServesMoreEntriesThanElements) {
  for (const Type type : {i32, f32}) {
    const Arrays arrays{{"x", random_values(type, {20})},
                        {"index", random_index(i64, {700}, 20, 50)},
                        {"source", random_values(type, {700})}};
    const Arrays grouping = results({"group_scatter", {"dim=0"}}, arrays);
    for (const Operator& op :
         {Operator{"scatter_add", {"dim=0"}}, {"scatter_reduce", {"dim=0", "reduce=mean"}}})
      expect_same_bits_and_any_content_safe(op, arrays, grouping);
  }
}

TEST_P(StoredGrouping, OneServesTheGradientOfBagsAndTheOptimizers) {
  // Some entries are padding, and some lie before the first bag.
  const Arrays arrays = bags_of(500, 200, {3, 3, 10, 150});
  arrays.at("index").set(20, 7);
  const Arrays grouping = results({"group_bags", {"padding_idx=7"}}, arrays);
  for (const char* mode : {"mode=mean", "mode=max"}) {
    // The maximum reads the index again, to find each bag's winner.
    const Operator backward{"embedding_bag_backward", {mode, "padding_idx=7"}};
    EXPECT_TRUE(same_bits(results(backward, joined(arrays, grouping)).at("out"),
                          results(backward, arrays).at("out")));
  }
  const Arrays weighted = joined(arrays, {{"weights", random_values(f32, {200})}});
  expect_same_bits_and_any_content_safe({"embedding_bag_backward", {"mode=sum", "padding_idx=7"}},
                                        weighted, grouping);
  Operator step = adagrad();
  step.options.emplace_back("padding_idx=7");
  expect_same_bits_and_any_content_safe(step, arrays, grouping);
  step.name = "ensemble_rowwise_adagrad";
  step.options.insert(step.options.end(),
                      {"momentum=0.5", "step_ema=1", "step_swap=9", "step_start=0", "iter=2"});
  const Arrays state{{"average", random_values(f32, {500, 8})},
                     {"row_counter", Array(f32, {500})},
                     {"prev_iter", Array(f32, {500})}};
  expect_same_bits_and_any_content_safe(step, joined(weighted, state), grouping);
}

TEST_P(StoredGrouping, IsSafeWithNoBags) {
  const Arrays arrays = bags_of(5, 100, {});
  const Arrays grouping = results({"group_bags", {}}, arrays);
  expect_same_bits_and_any_content_safe(adagrad(), arrays, grouping);
  expect_same_bits_and_any_content_safe({"embedding_bag_backward", {"mode=mean"}}, arrays,
                                        grouping);
}

TEST_P(StoredGrouping, ABadIndexIsReportedWhenItIsMade) {
  const Arrays arrays{{"x", Array(f32, {4})},
                      {"table", Array(f32, {4, 2})},
                      {"index", Array::of(i64, {3}, {0, 4, 1})},
                      {"offsets", Array(i64, {1})}};
  for (const Operator& op :
       {Operator{"group_index_add", {"dim=0"}}, {"group_scatter", {"dim=0"}}, {"group_bags", {}}})
    EXPECT_THAT([&] { results(op, arrays); },
                refuses("index holds 4 at position 1, outside [0, 4)"));
}

TEST_P(StoredGrouping, ACallRefusesOneOfOtherSizes) {
  const Arrays arrays = bags_of(500, 20, {0, 9});
  const Arrays all = joined(arrays, results({"group_bags", {}}, arrays));
  const Call call({"embedding_bag_backward", {"mode=sum"}}, all, symbolic_like);
  const Module module = module_of(call);
  const auto with = [&](const char* name, const Array& array) {
    return [&call, &module, changed = joined({{name, array}}, all)] { call.run(module, changed); };
  };
  EXPECT_THAT(
      with("table", Array(f32, {400, 8})),
      refuses("the grouping is of 20 entries by 500 keys, but there are 20 entries and 400 keys"));
  EXPECT_THAT(with("index", Array(i64, {19})),
              refuses("of 20 entries by 500 keys, but there are 19 entries"));
  EXPECT_THAT(
      with("grouping_starts", Array(i32, {20})),
      refuses("grouping_order and grouping_starts must have sizes 20 and 21, not 20 and 20"));
}

TEST(StoredGroupingErrors, NameTheirCause) {
  const Arrays sum{
      {"x", Array(bf16, {4})}, {"index", Array(i64, {9})}, {"source", Array(bf16, {9})}};
  const Arrays grouping{{"grouping_keys", Array(i32, {9})},
                        {"grouping_order", Array(i32, {9})},
                        {"grouping_starts", Array(i32, {5})},
                        {"grouping_count", Array(i32, {})},
                        {"grouping_range", Array(i32, {4, 0})}};
  const Arrays all = joined(sum, grouping);
  const auto defining = [](const Operator& op, const Arrays& arrays) {
    return [=] { return Call(op, arrays); };
  };
  EXPECT_THAT(defining({"group_index_add", {"dim=1"}}, sum),
              refuses("group_index_add: dim 1 is out of range for rank 1"));
  EXPECT_THAT(defining({"group_index_add", {"dim=0"}}, joined({{"index", Array(f32, {9})}}, sum)),
              refuses("index must be i32 or i64 of rank 0 or 1, not f32 of rank 1"));
  const Operator scatter{"scatter", {"dim=0"}};
  EXPECT_THAT(defining(scatter, joined(sum, {*grouping.find("grouping_keys"),
                                             *grouping.find("grouping_range")})),
              refuses("the stored grouping lacks grouping_order, grouping_starts, grouping_count"));
  EXPECT_THAT(defining(scatter, joined({{"grouping_order", Array(i64, {9})}}, all)),
              refuses("scatter: grouping_order must be i32 of rank 1, not i64 of rank 1"));
  EXPECT_THAT(defining(scatter, joined({{"grouping_range", Array(i32, {4})}}, all)),
              refuses("grouping_range must have rank 2, not 1"));
  EXPECT_THAT(
      defining(scatter, joined({{"x", Array(bf16, {5})}}, all)),
      refuses(
          "scatter: the grouping is of 9 entries by 4 keys, but there are 9 entries and 5 keys"));
  EXPECT_THAT(defining({"scatter_add", {"dim=0", "sum=fp32_atomic"}}, all),
              refuses("only the sum deterministic takes a grouping"));
  EXPECT_THAT(
      defining(adagrad(), joined(bags_of(4, 8, {0}), grouping)),
      refuses("rowwise_adagrad: the grouping is of 9 entries by 4 keys, but there are 8 entries"));
}

}  // namespace
}  // namespace heddle::test
