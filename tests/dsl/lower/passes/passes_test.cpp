// Each pass alone: a few lines of IR go in, and their text is compared with what comes out.
#include "dsl/lower/passes/passes.h"

#include <gmock/gmock.h>

#include "dsl/ir/folds.h"
#include "dsl/ir/printer.h"
#include "dsl/ir/steps.h"

namespace heddle::lower {
namespace {

// A kernel of the dense variant, with the buffers x and y and the size n.
class Passes : public ::testing::Test {
 protected:
  static Expr x(const Expr& index, const Expr& mask = {}) {
    return make_load(Halide::Float(32, index.type().lanes()), "x.data", index, mask);
  }

  static Stmt to_y(const Expr& index, const Expr& value, const Expr& mask = {}) {
    return make_store("y.data", value, index, mask);
  }

  Stmt loop(const std::string& name, const Expr& extent, ForType type, const Stmt& body,
            Binding binding = Binding::serial, const Expr& first = 0) {
    k.loops[name] = {nullptr, -1, binding, name};
    return For::make(name, first, extent, type, Halide::Partition::Never, Halide::DeviceAPI::None,
                     body);
  }

  static std::string text(const Stmt& s) { return "\n" + text_of(s); }

  std::string last_guards(size_t count) const {
    const std::vector<Requirement> all = variant.guards();
    return join(std::vector(all.end() - static_cast<ptrdiff_t>(count), all.end()), "; ",
                std::mem_fn(&Requirement::message));
  }

  const Size n{"n"};
  const Tensor input = placeholder("x", {n}, f32);
  const Tensor output = compute("y", {n}, [&](const Expr& at) { return input(at); });
  const std::vector<stages::Specialization> graphs{{const_true(), StageGraph({output})}};
  const Signature signature{graphs, {input, output}};
  Variant variant{signature,
                  graphs[0],
                  {"dense",
                   Offsets::narrow,
                   true,
                   true,
                   {Assumption::typical_size, Assumption::multiple, Assumption::alignment,
                    Assumption::positive}}};
  Kernel k{variant, graphs[0].graph.stages[0]};
  const Expr i = variable("i"), thread = variable(kThreadIndex);
};

TEST_F(Passes, NormalizeLoopsStartsAtZeroAndMasksAVaryingVector) {
  const Stmt s = loop("i", min(n, 4), ForType::Serial, to_y(i, x(i)), Binding::vectorized, 8);
  EXPECT_EQ(text(normalize_loops(s, k)), R"(
for i in 4 [vectorized]:
  if i < min(n, 4):
    let i'2: i32 = 8 + i
    y[i'2] = x[i'2]
)");
}

TEST_F(Passes, SettleMasksDropsWhatEveryThreadMeets) {
  k.block.use(Binding::thread_x, 64, false);
  const Stmt s =
      Block::make(to_y(thread, 1.0F, thread < 64 && thread < n), to_y(thread, 2.0F, thread < 63));
  EXPECT_EQ(text(settle_masks(s, k)), R"(
y[thread.index if thread.index < n] = f32(1)
y[thread.index if thread.index < 63] = f32(2)
)");
}

TEST_F(Passes, MapThreadsSharesWhatSeveralThreadsCompute) {
  const auto by_threads = [&](const Stmt& body) {
    return loop("i", 64, ForType::GPUThread, body, Binding::thread_x);
  };
  const Stmt s = Allocate::make(
      "tile", f32, MemoryType::Auto, {wide(64)}, const_true(),
      Block::make(ProducerConsumer::make_produce("tile", by_threads(make_store("tile", x(i), i))),
                  by_threads(to_y(i, make_load(f32, "tile", 63 - i)))));
  measure_block(s, k);
  EXPECT_EQ(text(map_threads(s, k)), R"(
let i: i32 = thread_x
tile[i] = x[i]
sync[1024]()
let i: i32 = thread_x
y[i] = tile[63 - i]
)");
  ASSERT_EQ(k.shared.size(), 1);
  EXPECT_EQ(constant_value(k.shared[0].size), 64);
}

TEST_F(Passes, MaskBranchesMasksBothSidesButKeepsABranchAroundALoop) {
  const Stmt s =
      Block::make(IfThenElse::make(thread < n, to_y(thread, x(thread)), to_y(0, 0.0f)),
                  IfThenElse::make(thread < n, loop("i", n, ForType::Serial, to_y(i, 1.0f))));
  EXPECT_EQ(text(mask_branches(s, k)), R"(
let active: bool = thread.index < n
y[thread.index if active] = x[thread.index if active]
y[0 if not active] = f32(0)
if thread.index < n:
  for i in n:
    y[i] = f32(1)
)");
}

TEST_F(Passes, UnrollWritesOutOnlyMarkedLoops) {
  const Stmt s = loop("j", n, ForType::Serial, loop("i", 2, ForType::Unrolled, to_y(i, x(i))));
  EXPECT_EQ(text(unroll(s)), R"(
for j in n:
  let i: i32 = 0
  y[i] = x[i]
  let i: i32 = 1
  y[i] = x[i]
)");
}

TEST_F(Passes, UnnestMergesLoadsOfOneOffsetAndDropsWhatIsNotUsed) {
  const Expr square = Let::make("a", x(thread + n), variable("a", f32) * x(n + thread));
  const Stmt s = LetStmt::make("unused", x(7), to_y(thread, square));
  EXPECT_EQ(text(unnest(s, k)), R"(
let x_v: f32 = x[thread.index + n]
y[thread.index] = x_v * x_v
)");
}

TEST_F(Passes, UnnestLoadsAgainAfterAStore) {
  const Stmt doubles = to_y(thread, make_load(f32, "y.data", thread) * 2.0f);
  EXPECT_EQ(text(unnest(Block::make(doubles, doubles), k)), R"(
let y_v: f32 = y[thread.index]
y[thread.index] = y_v * f32(2)
let y_v'2: f32 = y[thread.index]
y[thread.index] = y_v'2 * f32(2)
)");
}

TEST_F(Passes, VectorizeGivesAWholeVectorOneMask) {
  const Expr at = thread * 4 + i;
  EXPECT_EQ(text(vectorize(loop("i", 4, ForType::Vectorized, to_y(at, x(at, at < n), at < n)), k)),
            R"(
y[ramp[4](thread.index * 4 + 0, 1) if splat[4]((thread.index * 4 + 0) < n)] = x[ramp[4](thread.index * 4 + 0, 1) if splat[4]((thread.index * 4 + 0) < n)]
)");
  EXPECT_EQ(last_guards(1), "n % 4 == 0");
}

TEST_F(Passes, VectorizeDividesOnceWhereAVectorCrossesARow) {
  const Expr at = thread * 4 + i;
  EXPECT_EQ(text(vectorize(loop("i", 4, ForType::Vectorized, to_y(at, x(at / 7))), k)), R"(
let first: i32 = thread.index * 4 + 0
let row: i32 = first / 7
let column: i32 = first - row * 7
let cut: i32 = 7 - column
let x_v: f32 = x[row if cut > 0]
let x_v'2: f32 = x[row + 1 if cut < 4]
y[ramp[4](thread.index * 4 + 0, 1)] = select(ramp[4](0, 1) < splat[4](cut), splat[4](x_v), splat[4](x_v'2))
)");
}

TEST_F(Passes, ExpandFoldsIssuesTheLoadsOfSeveralStepsTogether) {
  Fold sum{fresh_fold_id(), n, {0.0f}, {}};
  sum.next = {sum.state(0) + x(sum.index(), sum.index() < n)};
  stages::Stage root = k.root;
  root.bytes_in_flight = 32;
  Kernel kernel(variant, root);
  EXPECT_EQ(text(expand_folds(to_y(0, sum.results()[0]), kernel)), R"(
state[0] = f32(0)
for fold_round in opaque(((max(n, 0) - 1) / 2) + 1):
  let x_v: f32 = x[fold_round * 2 + 0 if (fold_round * 2 + 0) < n]
  let x_v'2: f32 = x[fold_round * 2 + 1 if (fold_round * 2 + 1) < n]
  let so_far: f32 = state[0]
  state[0] = so_far + x_v
  if (fold_round * 2 + 1) < n:
    let so_far'2: f32 = state[0]
    state[0] = so_far'2 + x_v'2
let so_far'3: f32 = state[0]
y[0] = so_far'3
)");
  EXPECT_EQ(kernel.registers.size(), 1);
}

TEST_F(Passes, ExpandCollectivesReducesFourLanesInTwoShuffles) {
  k.block.use(Binding::thread_x, 4, true);
  k.collectives.push_back(
      {TracedReducer("y", TupleReducer::of(Reducer::sum()), {f32}), {Binding::thread_x}});
  const Stmt s = LetStmt::make("total", call_to(Intrinsic::all_reduce, f32, {x(thread)}, {0}),
                               to_y(0, variable("total", f32)));
  EXPECT_EQ(text(expand_collectives(s, k)), R"(
let partial: f32 = x[thread.index]
let other: f32 = shuffle[4](partial, bitwise_xor(thread.index, 1))
let partial'2: f32 = partial + other
let other'2: f32 = shuffle[4](partial'2, bitwise_xor(thread.index, 2))
let partial'3: f32 = partial'2 + other'2
let total: f32 = partial'3
y[0] = total
)");
}

TEST_F(Passes, SkipMasksGivesWholeVectorsAnUnmaskedCopy) {
  const Expr mask = Ramp::make(0, 1, 4) < n - thread;
  Steps steps;
  const Expr value = steps.let("v", x(min(Ramp::make(thread, 1, 4), 9), mask));
  steps.add(to_y(Ramp::make(thread, 1, 4), value, mask));
  EXPECT_EQ(text(skip_masks(steps.nested(), k)), R"(
if (n - thread.index) >= 4:
  let v: f32x4 = x[min(ramp[4](thread.index, 1), splat[4](9))]
  y[ramp[4](thread.index, 1)] = v
else:
  let v'2: f32x4 = x[min(ramp[4](thread.index, 1), splat[4](9)) if ramp[4](0, 1) < splat[4](n - thread.index)]
  y[ramp[4](thread.index, 1) if ramp[4](0, 1) < splat[4](n - thread.index)] = v'2
)");
}

TEST_F(Passes, AlignAccessesFindsEachIndexsMultipleAndGuardsThePointers) {
  const Stmt s =
      align_accesses(to_y(Ramp::make(thread * 4, 1, 4), x(Ramp::make(thread * 4 + 2, 1, 4))), k);
  EXPECT_EQ(text(s), R"(
y[ramp[4](thread.index * 4, 1) aligned 4] = x[ramp[4](thread.index * 4 + 2, 1) aligned 2]
)");
  EXPECT_EQ(last_guards(2), "x.data % 8 == 0; y.data % 16 == 0");
  EXPECT_EQ(k.access_width("y.data", Halide::Float(32, 4), {4, 0}), 4);
  EXPECT_EQ(k.access_width("x.data", Halide::Float(32, 4), {4, 0}), 2);
}

TEST_F(Passes, DivideFastShiftsOrMultiplies) {
  EXPECT_EQ(text(divide_fast(to_y(thread / 8, x(thread % n)), k)), R"(
y[shift_right(thread.index, u32(3))] = x[thread.index - divide(thread.index, magic(n), shift(n)) * n]
)");
  EXPECT_EQ(last_guards(1), "n >= 1");
}

TEST_F(Passes, HoistLoadsPassesAStoreOnlyToAnotherBuffer) {
  Steps steps;
  steps.add(to_y(0, steps.let("a", x(0))));
  const Expr b = steps.let("b", x(1));
  steps.add(to_y(1, b + steps.let("c", make_load(f32, "y.data", 0))));
  EXPECT_EQ(text(hoist_loads(steps.nested(), k)), R"(
let a: f32 = x[0]
let b: f32 = x[1]
y[0] = a
let c: f32 = y[0]
y[1] = b + c
)");
}

TEST_F(Passes, FenceLoadsFollowsEachRunOfLoadsThatAnotherNeeds) {
  Steps round;
  const Expr i = round.let("i", x(0)), j = round.let("j", x(1));
  const Expr a = round.let("a", x(round.let("p", cast(i32, i)))),
             b = round.let("b", x(cast(i32, j)));
  round.add(to_y(0, round.let("d", x(cast(i32, round.let("c", x(cast(i32, a + b))))))));
  const Stmt fold = loop("r", n, ForType::Serial, round.nested());
  k.loops["r"].is_fold = true;
  EXPECT_EQ(text(fence_loads(fold, k)), text(fold));
  stages::Stage root = k.root;
  root.bytes_in_flight = 256;
  Kernel kernel(variant, root);
  kernel.loops = k.loops;
  EXPECT_EQ(text(fence_loads(fold, kernel)), R"(
for r in n:
  let i: f32 = x[0]
  let j: f32 = x[1]
  prelude["keep_loads_before"]()
  let p: i32 = i32(i)
  let a: f32 = x[p]
  let b: f32 = x[i32(j)]
  prelude["keep_loads_before"]()
  let c: f32 = x[i32(a + b)]
  let d: f32 = x[i32(c)]
  y[0] = d
)");
}

TEST_F(Passes, ExtractParametersLeavesSizesToTheHost) {
  EXPECT_EQ(text(extract_parameters(to_y(thread, x(n * 3 - 1), thread < n * 3 - 1), k)), R"(
y[thread.index if thread.index < size] = x[size]
)");
  EXPECT_EQ(join(k.parameters, "; ", [](const KernelParameter& p) { return host_text(p.value); }),
            "x.data; y.data; (n * 3) - 1");
}

}  // namespace
}  // namespace heddle::lower
