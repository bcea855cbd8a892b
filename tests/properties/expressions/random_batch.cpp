#include "tests/properties/expressions/random_batch.h"

#include "runtime/text.h"
#include "tests/properties/expressions/edge_values.h"
#include "tests/properties/expressions/random_tree.h"

namespace heddle::test::expressions {
namespace {

constexpr size_t kMostArguments = 64;
constexpr int kOutputs = 10;
// Symbolic sizes and strides have each kernel compiled in up to six variants.
constexpr int kOutputsWithVariants = 4;
constexpr int kTreesInOutput = 12, kCalls = 4;

Call random_sizes(bool has_rows, bool is_multiple, Dice& dice) {
  Call call;
  call.rows = has_rows ? dice.between(2, 3) : 1;
  call.n = is_multiple ? 16 * dice.between(1, has_rows ? 2 : 6) : dice.between(3, 99 / call.rows);
  call.m = dice.pick<int>({1, 7, 16, 21, 32});
  return call;
}

void draw_values(Call& call, Dice& dice) {
  for (const Kind& kind : all_kinds()) {
    const auto draw = [&](const std::string& name, int count) {
      std::vector<Number>& values = call.values[name];
      for (int at = 0; at < count; ++at) values.push_back(edge_value(kind, dice));
    };
    for (const char* suffix : {"_x", "_y"}) draw(cat(kind.name, suffix), call.rows * call.n);
    draw(table_name(kind), call.m);
    if (!can_be_scalar(kind)) continue;
    for (const char* suffix : {"_s", "_t"}) draw(cat(kind.name, suffix), 1);
  }
  const int limit = dice.pick<int>({INT32_MAX, INT32_MAX, INT32_MAX - 1, 1 << 30, 16, 5});
  call.values[kLimit] = {static_cast<Number>(limit)};
}

}  // namespace

Batch random_batch(uint64_t seed) {
  using Strides = Batch::Strides;
  Dice dice(seed);
  Batch batch;
  batch.has_rows = dice.one_in(3);
  batch.is_symbolic = dice.one_in(3);
  batch.is_limited = batch.is_symbolic && dice.one_in(2);
  if (dice.one_in(8))
    batch.strides =
        dice.pick<Strides>({Strides::misaligned, Strides::with_gaps, Strides::backwards});

  const bool has_variants = batch.is_symbolic || batch.strides != Strides::dense;
  for (int which = 0; which < (has_variants ? kOutputsWithVariants : kOutputs); ++which) {
    const Kind kind = random_kind(dice);
    // A tree that has its kernel to itself is vectorized by its own types alone.
    Output& output = batch.outputs.emplace_back(which % 5 == 0 ? 1 : kTreesInOutput);
    for (Tree& tree : output) tree = random_tree(kind, batch.has_rows, dice);
  }
  while (inputs_of(batch).size() + batch.outputs.size() > kMostArguments) batch.outputs.pop_back();

  const bool is_multiple = dice.one_in(2);
  const Call first = random_sizes(batch.has_rows, is_multiple, dice);
  for (int which = 0; which < kCalls; ++which) {
    const Call sizes = batch.is_symbolic ? random_sizes(batch.has_rows, is_multiple, dice) : first;
    draw_values(batch.calls.emplace_back(sizes), dice);
  }
  return batch;
}

}  // namespace heddle::test::expressions
