// The key's bits are shared evenly among as few passes as will hold them. Where their number is
// known only at run time, the plan has every pass that could be needed, and gives the others no
// blocks. The entries go back and forth between a spare buffer and the output's, so they start in
// whichever makes them end in the output's.
#include "dsl/lower/generate.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/launches/sorts.h"

namespace heddle::lower {
namespace {

// These agree with prelude/sort.cuh.
constexpr int kThreads = 512;
constexpr int kMostItems = 16;
constexpr int kMostDigitBits = 10;
constexpr int kDigitsPerScanBlock = 8;

constexpr int kItemsAtOnce = 4;
constexpr int kTilesWanted = 264;        // two on each multiprocessor of an H100
constexpr int kMostUnscannedTiles = 64;  // so few that a block sums their counts itself

class RadixSort {
 public:
  explicit RadixSort(const SortJob& job)
      : job_(job), variant_(job.variant), has_extras_(job.words() == 2) {
    const Expr key_bits = named("key_bits", bits_to_count(job.key_count, 1, 31));
    passes_ = named("passes", ceil_div(key_bits, kMostDigitBits));
    bits_ = named("bits", ceil_div(key_bits, passes_));
    digits_ = named("digits", power_of_two(bits_, kMostDigitBits));
    // With extra words, the largest tile would not fit the shared memory of every GPU.
    const int most_items = has_extras_ ? kMostItems - kItemsAtOnce : kMostItems;
    items_ =
        folded(kItemsAtOnce * clamp(ceil_div(job.count, kItemsAtOnce * kThreads * kTilesWanted), 1,
                                    most_items / kItemsAtOnce));
    tiles_ = named("tiles",
                   select(job.are_few, wide(0), ceil_div(job.count, folded(items_ * kThreads))));
    const Expr row_bytes(4 * constant_value(digits_).value_or(1 << kMostDigitBits));
    table_ = variant_.allocate(job.sort.name + ".counts",
                               folded(select(job.are_few, wide(0), (tiles_ + 1) * row_bytes)));
    spare_extras_ = variant_.allocate(
        job.sort.name + ".spare_extras",
        folded(select(job.are_few, wide(0), product({job.count, has_extras_ ? 4 : 0}))));
  }

  std::vector<Kernel> kernels() {
    std::vector<Kernel> all{first_count()};
    const auto bits = static_cast<int>(constant_value(bits_).value_or(kMostDigitBits));
    const Expr is_scanned = tiles_ > kMostUnscannedTiles;
    // Each warp's counts of the digits, and after them the tile, lie behind a word for each digit.
    const Expr shared =
        std::max(4 << bits, 16) + 256 +
        max(items_ * (kThreads * (has_extras_ ? 12 : 8)), (kThreads / 32 * 2) << bits);
    for (int pass = 0; pass < constant_value(passes_).value_or(4); ++pass) {
      const Expr tiles_if_run = select(passes_ > pass, tiles_, wide(0));
      const KernelParameter from = buffer(cat("entries#", pass), u64, entries_before(pass), false);
      const KernelParameter to = buffer(cat("sorted#", pass), u64, entries_before(pass + 1), true);
      const KernelParameter counts = buffer("counts", u32, table_, true);
      const KernelParameter shift = number(cat("shift#", pass), 32 + bits_ * pass);
      const KernelParameter count = number("count", job_.count);
      const KernelParameter items = number("items", items_);
      const KernelParameter digits = number("digits", digits_);
      const KernelParameter tiles = number("tiles", tiles_);
      add(all, "count", "radix::count_digits", 2, pass == 0 ? wide(0) : tiles_if_run, digits_ * 4,
          {from, counts, count, items, shift, digits, tiles});
      add(all, "scan", "radix::scan_counts", 1,
          select(passes_ > pass && is_scanned, ceil_div(digits_, kDigitsPerScanBlock), wide(0)),
          wide(kThreads * 4), {counts, tiles, digits});
      add(all, "move",
          cat("radix::move_by_digit<", bits, ", ", has_extras_ ? "true" : "false", ">"), 2,
          tiles_if_run, shared,
          {from, to, buffer(cat("extras#", pass), i32, extras_before(pass), false),
           buffer(cat("sorted_extras#", pass), i32, extras_before(pass + 1), true), counts, count,
           items, shift, digits, tiles, number("is_scanned", select(is_scanned, 1, 0))});
    }
    return all;
  }

 private:
  // Computes and stores the entries, and counts their lowest digits.
  Kernel first_count() {
    const auto edit = [&](const Stmt& s, Kernel& k) {
      const Expr digits = as_int(digits_);
      const Expr entries = buffer_of(k, "entries", u64, entries_before(0));
      const Expr extras = buffer_of(k, "extras", i32, extras_before(0));
      reserve_shared(k, digits_ * 4);
      const auto take = [&](const Expr& position, const Expr& exists, const Values& values) {
        Values arguments{entries, extras, digits, position, exists};
        arguments.insert(arguments.end(), values.begin(), values.end());
        if (values.size() == 1) arguments.push_back(position);
        return prelude_statement("radix::take", arguments);
      };
      return sequence(
          {prelude_statement("radix::start_counting", {digits}), with_elements_taken(s, k, take),
           prelude_statement("radix::finish_counting", {buffer_of(k, "counts", u32, table_),
                                                        variable(kBlockIndex), digits})});
    };
    const int unrolled = variant_.kind().allowed.empty() ? 1 : kItemsAtOnce;
    const Stage& stage = tiled(variant_, job_.entries,
                               {folded(items_ * kThreads), Binding::block_x, unrolled, kThreads});
    Kernel kernel = generate(variant_, {&stage}, job_.arch, {edit, kThreads});
    kernel.blocks = tiles_;
    kernel.is_first = true;
    return kernel;
  }

  Expr named(const std::string& name, const Expr& value) {
    return host_value(variant_, cat(job_.sort.name, ".", name), value);
  }

  Expr entries_before(int pass) const {
    return select((passes_ - pass) % 2 == 0, job_.address(Sort::entries), job_.spare);
  }
  Expr extras_before(int pass) const {
    return select((passes_ - pass) % 2 == 0, job_.address(Sort::second_words), spare_extras_);
  }

  // Passes share their kernels, so even a constant is a parameter.
  KernelParameter number(const std::string& name, const Expr& value) {
    const std::string variable_name = cat(job_.sort.name, ".parameter.", name);
    variant_.host().define(variable_name, value);
    return {name, i32, variable(variable_name, i64)};
  }

  KernelParameter buffer(const std::string& name, Type type, const Expr& address, bool is_written) {
    return {name, type, number(name, address).value, true, is_written};
  }

  void add(std::vector<Kernel>& all, const char* name, const std::string& function, int min_blocks,
           const Expr& blocks, const Expr& shared_bytes, std::vector<KernelParameter> parameters) {
    if (constant_value(blocks) == 0) return;
    Kernel& kernel = all.emplace_back(variant_, job_.sort);
    kernel.name = cat(job_.sort.name, "_", name);
    kernel.min_blocks = min_blocks;
    kernel.block.use(Binding::thread_x, kThreads, false);
    kernel.blocks = folded(blocks);
    kernel.shared_bytes = folded(shared_bytes);
    kernel.parameters = std::move(parameters);
    Values arguments;
    for (const KernelParameter& parameter : kernel.parameters)
      arguments.push_back(variable(parameter.name));
    kernel.body = prelude_statement(function, arguments);
  }

  const SortJob& job_;
  Variant& variant_;
  bool has_extras_;
  Expr passes_, bits_, digits_, items_, tiles_, table_, spare_extras_;
};

}  // namespace

std::vector<Kernel> radix_sort(const SortJob& job) {
  return RadixSort(job).kernels();
}

}  // namespace heddle::lower
