// Where the starts of groups are wanted, the entries are sorted in buckets
// (prelude/sort_buckets.cuh). Otherwise the key's bits are shared evenly among as few passes as
// will hold them, the lowest first (prelude/sort.cuh). Where the sizes are known only at run time,
// the plan has every launch that could be needed, and gives the others no blocks. The entries go
// back and forth between a spare buffer and the output's, so they start in whichever makes them end
// in the output's.
#include "dsl/lower/generate.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/launches/sorts.h"

namespace heddle::lower {
namespace {

// These agree with the prelude.
constexpr int kThreads = 512;
constexpr int kMostItems = 16, kMostItemsWithExtras = 12;
constexpr int kMostDigitBits = 10;
constexpr int kDigitsPerScanBlock = 8;
constexpr int kPiecesOfBatch = 16;
constexpr int kGatherBytes = 6 << 10;

constexpr int kItemsAtOnce = 4;
constexpr int kTilesWanted = 264;        // two on each multiprocessor of an H100
constexpr int kMostUnscannedTiles = 64;  // so few that a block sums their counts itself
constexpr int kLeastBuckets = 128;

// A number of bits, and how many values they have.
struct Digit {
  Expr bits, values;
  // What the code is built for.
  int most_bits() const { return static_cast<int>(constant_value(bits).value_or(kMostDigitBits)); }
};

class RadixSort {
 public:
  explicit RadixSort(const SortJob& job)
      : job_(job),
        variant_(job.variant),
        has_extras_(job.words() == 2),
        most_items_(has_extras_ ? kMostItemsWithExtras : kMostItems) {
    const Expr key_bits = named("key_bits", bits_to_count(job.key_count, 1, 31));
    passes_ = named("passes", ceil_div(key_bits, kMostDigitBits));
    items_ = items_for(ceil_div(job.count, kTilesWanted));
    tiles_ = named("tiles", unless(job.are_few, ceil_div(job.count, folded(items_ * kThreads))));
    in_buckets_ = constant_value(passes_).value_or(2) == 2 ? folded(job.has_starts && !job.are_few)
                                                           : const_false();
    spare_extras_ = allocate("spare_extras", product({job.count, has_extras_ ? 4 : 0}));
    if (constant_value(in_buckets_) != 1) {
      digit_ = digit("digit", ceil_div(key_bits, passes_));
      counts_ = allocate("counts", unless(in_buckets_, (tiles_ + 1) * digit_.values * 4));
    }
    if (constant_value(in_buckets_) != 0) plan_buckets(key_bits);
  }

  std::vector<Kernel> kernels() {
    kernels_.push_back(first_kernel());
    const auto passes = static_cast<int>(constant_value(passes_).value_or(4));
    for (int pass = 0; pass < passes && constant_value(in_buckets_) != 1; ++pass) add_pass(pass);
    if (constant_value(in_buckets_) != 0) add_pass_in_buckets();
    return std::move(kernels_);
  }

 private:
  // The fewer the buckets, the longer their runs in the tiles. But with even keys each should fit a
  // block, with an eighth to spare.
  void plan_buckets(const Expr& key_bits) {
    const Expr wanted = max(ceil_div(job_.count, most_items_ * kThreads * 7 / 8), kLeastBuckets);
    const Expr widest = bits_to_count(job_.key_count / wanted + 1, 1, 31) - 1;
    low_ = digit("low", min(max(widest, max(key_bits - kMostDigitBits, 1)), kMostDigitBits));
    top_ = digit("top", clamp(key_bits - low_.bits, 1, kMostDigitBits));
    buckets_ = named("buckets", max(ceil_div(job_.key_count, low_.values), 1));
    // The second bound keeps the pieces' counts to 2 bytes an entry.
    const Expr longest_piece = max(2 * ceil_div(job_.count, buckets_), 4 * low_.values);
    capacity_ = named("capacity", items_for(longest_piece) * kThreads);
    slots_ = named("slots", ceil_div(job_.count, capacity_));

    const auto bytes = [&](const Expr& size) { return unless(!in_buckets_, size); };
    const Expr row_bytes = low_.values * 4;
    ends_in_tiles_ = allocate("ends_in_tiles", bytes(tiles_ * top_.values * 2));
    piece_counts_ = allocate("piece_counts", bytes(2 * slots_ * row_bytes));
    ends_ = variant_.allocate_cleared(job_.sort.name + ".ends", bytes(top_.values * 4));
    batch_counts_ = variant_.allocate_cleared(job_.sort.name + ".batch_counts",
                                              bytes(2 * (slots_ / kPiecesOfBatch) * row_bytes));
  }

  // Computes the entries. It sorts each tile by bucket, or else counts the lowest digits.
  Kernel first_kernel() {
    const bool may_count = constant_value(in_buckets_) != 1;
    const bool may_sort = constant_value(in_buckets_) != 0;
    const auto edit = [&](const Stmt& s, Kernel& k) {
      const Expr block = variable(kBlockIndex);
      const Expr stored_at = folded(select(in_buckets_, wide(1), wide(0)));
      const Expr entries = buffer_of(k, "entries", u64, entries_before(stored_at));
      const Expr extras = buffer_of(k, "extras", i32, extras_before(stored_at));
      reserve_shared(k, folded(select(in_buckets_, may_sort ? tile_bytes(top_, items_) : wide(0),
                                      may_count ? digit_.values * 4 : wide(0))));
      const auto take = [&](const Expr& position, const Expr& exists, const Values& values) {
        const auto call = [&](const std::string& function, Values arguments, const Expr& is_used) {
          arguments.insert(arguments.end(),
                           {position, may_count && may_sort ? exists && is_used : exists});
          arguments.insert(arguments.end(), values.begin(), values.end());
          if (values.size() == 1) arguments.push_back(position);
          return prelude_statement(function, arguments);
        };
        std::vector<Stmt> calls;
        if (may_count)
          calls.push_back(
              call("radix::take", {entries, extras, as_int(digit_.values)}, !in_buckets_));
        if (may_sort)
          calls.push_back(
              call(instance("buckets::take", top_), {block, as_int(items_)}, in_buckets_));
        return sequence(calls);
      };
      Stmt start = Evaluate::make(0), finish;
      if (may_count) {
        start = prelude_statement("radix::start_counting", {as_int(digit_.values)});
        finish = prelude_statement("radix::finish_counting", {buffer_of(k, "counts", u32, counts_),
                                                              block, as_int(digit_.values)});
      }
      if (may_sort) {
        const Stmt sort =
            prelude_statement(instance("buckets::sort_tile", top_),
                              {entries, extras, buffer_of(k, "ends_in_tiles", u32, ends_in_tiles_),
                               buffer_of(k, "ends", u32, ends_), block, as_int(job_.count),
                               as_int(items_), as_int(32 + low_.bits), as_int(top_.values)});
        finish = may_count ? IfThenElse::make(in_buckets_, sort, finish) : sort;
      }
      return sequence({start, with_elements_taken(s, k, take), finish});
    };
    const int unrolled = variant_.kind().allowed.empty() ? 1 : kItemsAtOnce;
    const Stage& stage = tiled(variant_, job_.entries,
                               {folded(items_ * kThreads), Binding::block_x, unrolled, kThreads});
    Kernel kernel = generate(variant_, {&stage}, job_.arch, {edit, kThreads});
    kernel.blocks = tiles_;
    kernel.is_first = true;
    if (may_sort) kernel.min_blocks = 2;
    return kernel;
  }

  void add_pass(int pass) {
    const Expr tiles_if_run = unless(in_buckets_ || passes_ <= pass, tiles_);
    const Expr is_scanned = tiles_ > kMostUnscannedTiles;
    const KernelParameter counts = buffer("counts", u32, counts_, true);
    const KernelParameter shift = number(cat("shift#", pass), 32 + digit_.bits * pass);
    const KernelParameter count = number("count", job_.count);
    const KernelParameter items = number("items", items_);
    const KernelParameter digits = number("digits", digit_.values);
    const KernelParameter tiles = number("tiles", tiles_);
    const std::vector<KernelParameter> moved = buffers_moved_in(pass);
    add("count", "radix::count_digits", 2, pass == 0 ? wide(0) : tiles_if_run, digit_.values * 4,
        {moved[0], counts, count, items, shift, digits, tiles});
    add("scan", "radix::scan_counts", 1,
        unless(tiles_if_run == 0 || !is_scanned, ceil_div(digit_.values, kDigitsPerScanBlock)),
        wide(kThreads * 4), {counts, tiles, digits});
    add("move", instance("radix::move_by_digit", digit_), 2, tiles_if_run,
        tile_bytes(digit_, items_), moved,
        {counts, count, items, shift, digits, tiles,
         number("is_scanned", select(is_scanned, 1, 0))});
  }

  void add_pass_in_buckets() {
    std::vector<KernelParameter> moved = buffers_moved_in(1);
    const KernelParameter counts = buffer("piece_counts", u32, piece_counts_, true);
    const KernelParameter batch_counts = buffer("batch_counts", u32, batch_counts_, true);
    const std::vector<KernelParameter> buckets{
        number("low_digits", low_.values),      buffer("ends_in_tiles", u16, ends_in_tiles_, false),
        buffer("ends", u32, ends_, false),      number("buckets", buckets_),
        number("top_digits", top_.values),      number("tiles", tiles_),
        number("tile_size", items_ * kThreads), number("capacity", capacity_)};
    add("count_pieces", cat("buckets::count_pieces<", has_extras_ ? "true" : "false", ">"), 2,
        unless(!in_buckets_, slots_), low_.values * 4 + kGatherBytes,
        {moved[0], counts, batch_counts}, buckets);
    moved.insert(moved.end(),
                 {buffer("starts", i32, job_.address(Sort::starts), true), counts, batch_counts,
                  number("count", job_.count), number("key_count", job_.key_count)});
    add("move_pieces", instance("buckets::move_pieces", low_), 2,
        unless(!in_buckets_, buckets_ + slots_), tile_bytes(low_, capacity_ / kThreads), moved,
        buckets);
  }

  // Each warp's counts of the digits, and after them the tile, lie behind a word for each digit.
  Expr tile_bytes(const Digit& digit, const Expr& items) const {
    const int bits = digit.most_bits();
    return folded(std::max(4 << bits, 16) + 256 +
                  max(items * (kThreads * (has_extras_ ? 12 : 8)), (kThreads / 32 * 2) << bits));
  }

  std::string instance(const char* function, const Digit& digit) const {
    return cat(function, "<", digit.most_bits(), ", ", has_extras_ ? "true" : "false", ">");
  }

  // For each thread of a block that is to take so many entries, as far as it can.
  Expr items_for(const Expr& entries) const {
    return folded(kItemsAtOnce *
                  clamp(ceil_div(entries, kItemsAtOnce * kThreads), 1, most_items_ / kItemsAtOnce));
  }

  static Expr unless(const Expr& condition, const Expr& size) {
    return folded(select(condition, wide(0), size));
  }

  Expr named(const std::string& name, const Expr& value) {
    return host_value(variant_, cat(job_.sort.name, ".", name), value);
  }

  Digit digit(const std::string& name, const Expr& given_bits) {
    const Expr bits = named(name + "_bits", given_bits);
    return {bits, named(name + "_values", power_of_two(bits, kMostDigitBits))};
  }

  Expr allocate(const char* name, const Expr& bytes) {
    return variant_.allocate(cat(job_.sort.name, ".", name), unless(job_.are_few, bytes));
  }

  Expr entries_before(const Expr& pass) const {
    return select((passes_ - pass) % 2 == 0, job_.address(Sort::entries), job_.spare);
  }
  Expr extras_before(const Expr& pass) const {
    return select((passes_ - pass) % 2 == 0, job_.address(Sort::second_words), spare_extras_);
  }
  std::vector<KernelParameter> buffers_moved_in(int pass) {
    return {buffer(cat("entries#", pass), u64, entries_before(pass), false),
            buffer(cat("sorted#", pass), u64, entries_before(pass + 1), true),
            buffer(cat("extras#", pass), i32, extras_before(pass), false),
            buffer(cat("sorted_extras#", pass), i32, extras_before(pass + 1), true)};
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

  void add(const char* name, const std::string& function, int min_blocks, const Expr& blocks,
           const Expr& shared_bytes, std::vector<KernelParameter> parameters,
           const std::vector<KernelParameter>& more = {}) {
    if (constant_value(blocks) == 0) return;
    Kernel& kernel = kernels_.emplace_back(variant_, job_.sort);
    kernel.name = cat(job_.sort.name, "_", name);
    kernel.min_blocks = min_blocks;
    kernel.block.use(Binding::thread_x, kThreads, false);
    kernel.blocks = folded(blocks);
    kernel.shared_bytes = folded(shared_bytes);
    kernel.parameters = std::move(parameters);
    kernel.parameters.insert(kernel.parameters.end(), more.begin(), more.end());
    Values arguments;
    for (const KernelParameter& parameter : kernel.parameters)
      arguments.push_back(variable(parameter.name));
    kernel.body = prelude_statement(function, arguments);
  }

  const SortJob& job_;
  Variant& variant_;
  bool has_extras_;
  int most_items_;
  std::vector<Kernel> kernels_;
  Expr passes_, items_, tiles_, in_buckets_, spare_extras_;
  // From the lowest digit.
  Digit digit_;
  Expr counts_;
  // In buckets.
  Digit top_, low_;
  Expr buckets_, capacity_, slots_;
  Expr ends_in_tiles_, ends_, piece_counts_, batch_counts_;
};

}  // namespace

std::vector<Kernel> radix_sort(const SortJob& job) {
  return RadixSort(job).kernels();
}

}  // namespace heddle::lower
