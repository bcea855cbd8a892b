// The key's bits are shared evenly among as few passes as will hold them. Where their number is
// known only at run time, the plan has every pass that could be needed, and gives the others no
// blocks. The entries go back and forth between the input's buffer and the output's, so the input
// starts in whichever makes them end in the output's.
#include "dsl/lower/sort.h"

#include "dsl/ir/intrinsics.h"

namespace heddle::lower {
namespace {

// These agree with prelude/sort.cuh.
constexpr int kThreads = 512;
constexpr int kMostItems = 16;
constexpr int kMostDigitBits = 10;
constexpr int kDigitsPerScanBlock = 8;

constexpr int kLeastItems = 4;
constexpr int kTilesWanted = 264;        // two on each multiprocessor of an H100
constexpr int kMostUnscannedTiles = 64;  // so few that a block sums their counts itself

// Where `most` is a bound on it.
Expr bits_to_count(const Expr& values, int most) {
  Expr bits = wide(1);
  for (int bit = 1; bit < most; ++bit)
    bits = folded(bits + select(values > Expr(int64_t{1} << bit), wide(1), wide(0)));
  return bits;
}

Expr power_of_two(const Expr& bits) {
  Expr power = wide(2);
  for (int bit = 2; bit <= kMostDigitBits; ++bit)
    power = folded(select(bits >= bit, wide(1 << bit), power));
  return power;
}

class SortPlan {
 public:
  SortPlan(Variant& variant, const Stage& root) : variant_(variant), root_(root) {
    const Node& node = *root.definition;
    count_ = wide(node.shape()[0]);
    const Expr key_bits = named("key_bits", bits_to_count(wide(node.as<Sort>()->key_count), 31));
    passes_ = named("passes", ceil_div(key_bits, kMostDigitBits));
    bits_ = named("bits", ceil_div(key_bits, passes_));
    digits_ = named("digits", power_of_two(bits_));
    const Expr least = clamp(ceil_div(count_, kThreads), 1, kLeastItems);
    items_ = folded(clamp(ceil_div(count_, kThreads * kTilesWanted), least, kMostItems));
    tiles_ = ceil_div(count_, folded(items_ * kThreads));

    const std::string input = variant.storage(node.reads[0]).buffer();
    output_ = variable(variant.storage(root.tensor).buffer(), i64);
    spare_ = named("spare", std::get<Expr>(*variant.host().find(input)));
    variant.host().define(input, buffer_before(0));
    table_ = root.name + ".counts";
    const Expr row_bytes(4 * constant_value(digits_).value_or(1 << kMostDigitBits));
    variant.allocate(table_, folded(select(tiles_ > 1, (tiles_ + 1) * row_bytes, wide(0))));
  }

  std::vector<Kernel> kernels() {
    std::vector<Kernel> all;
    const auto bits = static_cast<int>(constant_value(bits_).value_or(kMostDigitBits));
    const Expr is_scanned = tiles_ > kMostUnscannedTiles;
    // Each warp's counts of the digits, and after them the tile, lie behind a word for each digit.
    const Expr shared =
        (4 << bits) + 256 + max(items_ * (kThreads * 8), (kThreads / 32 * 2) << bits);
    for (int pass = 0; pass < constant_value(passes_).value_or(4); ++pass) {
      const Expr runs = passes_ > pass;
      const KernelParameter from = buffer(cat("entries#", pass), u64, buffer_before(pass), false);
      const KernelParameter to = buffer(cat("sorted#", pass), u64, buffer_before(pass + 1), true);
      const KernelParameter counts = buffer("counts", u32, variable(table_, i64), true);
      const KernelParameter shift = number(
          cat("shift#", pass), 32 + root_.definition->as<Sort>()->ignored_bits + bits_ * pass);
      const KernelParameter count = number("count", count_);
      const KernelParameter items = number("items", items_);
      const KernelParameter digits = number("digits", digits_);
      const KernelParameter tiles = number("tiles", tiles_);
      add(all, "count", "count_digits<>", 2, select(runs && tiles_ > 1, tiles_, wide(0)),
          digits_ * 4, {from, counts, count, items, shift, digits, tiles});
      add(all, "scan", "scan_counts<>", 1,
          select(runs && is_scanned, ceil_div(digits_, kDigitsPerScanBlock), wide(0)),
          wide(kThreads * 4), {counts, tiles, digits});
      add(all, "move", cat("move_by_digit<", bits, ">"), 2, select(runs, tiles_, wide(0)), shared,
          {from, to, counts, count, items, shift, digits, tiles,
           number("is_scanned", select(is_scanned, 1, 0))});
    }
    return all;
  }

 private:
  Expr named(const std::string& name, const Expr& value) {
    if (constant_value(value)) return folded(value);
    variant_.host().define(cat(root_.name, ".", name), value);
    return variable(cat(root_.name, ".", name), value.type());
  }

  Expr buffer_before(int pass) const { return select((passes_ - pass) % 2 == 0, output_, spare_); }

  // Passes share their kernels, so even a constant is a parameter.
  KernelParameter number(const std::string& name, const Expr& value) {
    const std::string variable_name = cat(root_.name, ".parameter.", name);
    variant_.host().define(variable_name, value);
    return {name, i32, variable(variable_name, i64)};
  }

  KernelParameter buffer(const std::string& name, Type type, const Expr& address, bool is_written) {
    return {name, type, number(name, address).value, true, is_written};
  }

  void add(std::vector<Kernel>& all, const char* name, const std::string& function, int min_blocks,
           const Expr& blocks, const Expr& shared_bytes, std::vector<KernelParameter> parameters) {
    if (constant_value(blocks) == 0) return;
    Kernel& kernel = all.emplace_back(variant_, root_);
    kernel.name = cat(root_.name, "_", name);
    kernel.min_blocks = min_blocks;
    kernel.block.use(Binding::thread_x, kThreads, false);
    kernel.blocks = folded(blocks);
    kernel.shared_bytes = folded(shared_bytes);
    kernel.parameters = std::move(parameters);
    std::vector<Expr> args;
    args.reserve(kernel.parameters.size());
    for (const KernelParameter& parameter : kernel.parameters)
      args.push_back(variable(parameter.name));
    kernel.body = Evaluate::make(call_to(Intrinsic::prelude, i32, args, {Expr(function)}));
  }

  Variant& variant_;
  const Stage& root_;
  Expr count_, passes_, bits_, digits_, items_, tiles_, output_, spare_;
  std::string table_;
};

}  // namespace

std::vector<Kernel> lower_sort(Variant& variant, const Stage& root) {
  return SortPlan(variant, root).kernels();
}

Stmt lower_sort_for_cpu(const Variant& variant, const Stage& root) {
  const auto address = [&](const Tensor& tensor) {
    return variable(variant.storage(tensor).buffer(), i64);
  };
  const Expr count = rewrite(root.tensor.size(0), [](const Expr& e) {
    const auto* size = e.as<Variable>();
    return size != nullptr ? variable(size->name, size->type) : Expr();
  });
  return Evaluate::make(Call::make(i32, kSortOnCpu,
                                   {address(root.definition->reads[0]), address(root.tensor), count,
                                    32 + root.definition->as<Sort>()->ignored_bits},
                                   Call::Extern));
}

}  // namespace heddle::lower
