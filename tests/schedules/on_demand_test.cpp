#include "schedules/on_demand.h"

#include <array>
#include <set>

#include "dsl/module/compile.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

Module module_for(OnDemand& op, const Array& x) {
  const DLTensor tensor = x.dl_tensor();
  return op.module_for({{HEDDLE_ARG_TENSOR, {&tensor}}, {HEDDLE_ARG_TENSOR, {nullptr}}});
}

std::string kernels_of(const Module& module, const std::string& variant) {
  const std::string all = module.cuda_source();
  const size_t start = all.find("// Variant " + variant + "\n");
  return all.substr(start, all.find("\n// Variant ", start) - start);
}

TEST(OnDemand, CompilesTheVariantThatTheWholeModuleWouldTakeAndNoOther) {
  const Tensor x = placeholder("x", {Size("n"), Size("d").between(1, 600)}, f32), y = x.sum(1);
  const Module whole = build(default_schedule(y), {x, y}, Target::sim());
  OnDemand op({x, y}, std::nullopt, Target::cuda());
  const Array memory(f32, {1 << 20});
  std::set<std::string> taken;
  // The most general come first, and must not keep later calls from faster ones.
  for (const Array& input :
       {memory.view({500, 512}, {1, 500}), memory.view({500, 512}, {512, 1}, 1),
        memory.view({500, 512}, {512, 1}), memory.view({900, 64}, {64, 1}),
        memory.view({500, 512}, {1024, 2})}) {
    const Module own = module_for(op, input);
    const std::string variant =
        whole.variants()[variant_taken(whole, with_outputs(whole, {input}))];
    ASSERT_THAT(own.variants(), ::testing::ElementsAre(variant));
    EXPECT_EQ(kernels_of(own, variant), kernels_of(whole, variant));
    EXPECT_EQ(own.workspace_bytes({input}), whole.workspace_bytes({input}));
    EXPECT_EQ(&module_for(op, input).state(), &own.state());
    taken.insert(variant);
  }
  EXPECT_GE(taken.size(), 3);
  EXPECT_THAT([&] { module_for(op, Array(f32, {2, 601})); }, refuses("601"));
}

TEST(OnDemand, LeavesOutOnlyTheKernelsThatItsSizeClassNeverLaunches) {
  const Size rows("rows"), entries("entries");
  const Tensor x = placeholder("x", {rows, 64}, bf16), index = placeholder("index", {entries}, i64);
  const Tensor source = placeholder("source", {entries, 64}, bf16);
  const Tensor y = index_add(x, 0, index, source);
  const Module whole = build(default_schedule(y), {x, index, source, y}, Target::sim());
  OnDemand op({x, index, source, y}, std::nullopt, Target::cuda());
  for (const auto& [n, count] : {std::pair(1000, 16384), {20000, 100}, {5, 49152}}) {
    const Array to(bf16, {n, 64}), at(i64, {count}), from(bf16, {count, 64});
    const std::array given{to.dl_tensor(), at.dl_tensor(), from.dl_tensor()};
    CallArguments call;
    for (const DLTensor& tensor : given) call.push_back({HEDDLE_ARG_TENSOR, {&tensor}});
    call.push_back({HEDDLE_ARG_TENSOR, {nullptr}});
    const Module own = op.module_for(call);
    EXPECT_EQ(own.describe_call({to, at, from}), whole.describe_call({to, at, from}));
    EXPECT_THAT(kernels_of(whole, own.variants()[0]), ::testing::HasSubstr("_sort_move_"));
    EXPECT_THAT(own.cuda_source(), ::testing::Not(::testing::HasSubstr("_sort_move_")));
  }
}

TEST(OnDemand, LowersOneVariantForTheCpuToo) {
  const Tensor x = placeholder("x", {Size("n")}, f32), y = x.sum(0);
  OnDemand op({x, y}, std::nullopt, Target::cpu());
  const Array all = Array::of(f32, {4}, {1, 2, 4, 8}), even = all.view({2}, {2});
  for (const auto& [input, variant, sum] :
       {std::tuple(even, "general", 5), std::tuple(all, "dense", 15),
        std::tuple(even, "general", 5)}) {
    const Module own = module_for(op, input);
    EXPECT_THAT(own.variants(), ::testing::ElementsAre(variant));
    EXPECT_EQ(own.run({input})[0].get(0), sum);
  }
}

}  // namespace
}  // namespace heddle::test
