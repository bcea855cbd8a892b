// The sizes of prelude/bin_sums.cuh's buckets and pieces, and the generated code around its two
// kernels: the entries before the first, and what is made of the sums after the second.
#include <algorithm>

#include "dsl/lower/generate.h"
#include "dsl/lower/launches/launches.h"
#include "dsl/lower/launches/parts.h"

namespace heddle::lower {
namespace {

// These agree with the prelude.
constexpr int kTileThreads = 512, kSumThreads = 1024, kHeaderBytes = 256, kOwnCopies = 32;

// Longer tiles give each bucket longer runs, but few of them would leave the GPU idle.
constexpr int kItems = 16, kFewItems = 4, kFewEntries = 1 << 20;
constexpr int kMostBinBits = 16, kMostBucketBits = 12;
constexpr int kWantedBucketBits = 7;  // one for each multiprocessor of an H100
// A few bins in a block would make its lanes take turns. Up to so many, each gets a block.
constexpr int kLeastBinBits = 3, kBitsOfFewBins = 9;
constexpr int kMostPieces = 200, kLeastPiece = 8192;

const Tensor* bin_sums_of(const Stage& stage) {
  for (const Tensor& read : stage.definition->reads) {
    if (read.node().is<BinSums>()) return &read;
  }
  return nullptr;
}

std::string term_name(Type type) {
  return type == f32 ? "float" : type == i32 ? "int" : type_name(type);
}

class BinSumPlan {
 public:
  BinSumPlan(Variant& variant, const Variant::Step& step, int arch)
      : variant_(variant),
        step_(step),
        arch_(arch),
        sums_(*variant.graph().find(*bin_sums_of(*step.root))),
        entries_(*variant.graph().find(sums_.definition->reads[0])),
        term_(entries_.definition->outputs[1].type),
        word_(Halide::UInt(2 * term_.bits())) {
    const Expr count = wide(entries_.tensor.size(0)), bins = wide(sums_.tensor.size(0));
    const bool is_few = constant_value(count <= kFewEntries) == 1;
    items_ = is_few || is_long_to_build(variant, entries_.definition->body) ? kFewItems : kItems;
    tiles_ = named("tiles", ceil_div(count, items_ * kTileThreads));

    // What is left of a module must fit any GPU: 99 KB hold 1,024 exact sums, and 227 KB 4,096.
    const bool has_room = arch / 10 == 9 && !variant.kind().allowed.empty();
    const int most_unit_bits = has_room || term_ == i32 ? 12 : 10;
    const Expr bits = named("bits", bits_to_count(bins, kBitsOfFewBins, 31));
    bin_bits_ = named("bin_bits", select(bits <= kBitsOfFewBins, wide(0),
                                         max(clamp(bits - kWantedBucketBits, kLeastBinBits, 12),
                                             bits - kMostBucketBits)));
    unit_bits_ = named("unit_bits", min(bin_bits_, most_unit_bits));
    buckets_ = named("buckets", ceil_div(bins, power_of_two(bin_bits_, kMostBinBits)));
    unit_ = named("unit", power_of_two(unit_bits_, most_unit_bits));
    units_ = named("units", power_of_two(bin_bits_ - unit_bits_, kMostBinBits - most_unit_bits));
    pitch_ = named("pitch", max(unit_, kOwnCopies) + kOwnCopies);
    piece_ = named("piece", max(ceil_div(count, kMostPieces), kLeastPiece));
    slots_ = named("slots", select(count >= 2 * piece_, count / piece_, wide(0)));

    const auto own = [&](const char* name) { return cat(sums_.name, ".", name); };
    totals_ = variant.allocate_cleared(own("totals"), 4 * buckets_);
    arrivals_ = variant.allocate_cleared(own("arrivals"), 4 * slots_ * units_);
    ordered_ = variant.allocate(own("ordered"), count * word_.bytes());
    starts_ = variant.allocate(own("starts"), 2 * tiles_ * (buckets_ + 1));
    partial_ = variant.allocate(own("partial"), slots_ * units_ * (4 * kSumThreads + sum_bytes()));
  }

  Kernel ordering() {
    const auto edit = [&](const Stmt& s, Kernel& k) {
      reserve_shared(k, kHeaderBytes + items_ * kTileThreads * word_.bytes() + 4 * (buckets_ + 1));
      Values held;
      for (const auto& [name, type] : {std::pair<const char*, Type>{"keys", i32}, {"terms", u32}}) {
        k.registers.push_back({k.fresh(name), type, wide(items_)});
        held.push_back(variable(k.registers.back().name));
      }
      // The general variant leaves the loop over a thread's entries as it is.
      const bool is_rolled =
          contains<For>(s, [&](const For* loop) { return !k.loops.at(loop->name).is_fold; });
      int next = 0;
      const auto take = [&](const Expr& position, const Expr& exists, const Values& values) {
        const Expr item =
            is_rolled ? as(i32, as(u32, position) / kTileThreads % items_) : Expr(next++);
        return prelude_statement("bins::take",
                                 {held[0], held[1], item, exists, values[0], values[1]});
      };
      return Block::make(
          with_elements_taken(s, k, take),
          prelude_statement(
              cat("bins::order_tile<", term_name(term_), ">"),
              {held[0], held[1], buffer_of(k, "ordered", word_, ordered_),
               buffer_of(k, "starts", u16, starts_), buffer_of(k, "totals", u32, totals_),
               as_int(bin_bits_), as_int(buckets_)}));
    };
    const Stage& stage =
        tiled(variant_, entries_, {items_ * kTileThreads, Binding::block_x, items_, kTileThreads});
    Kernel kernel = generate(variant_, {&stage}, arch_, {edit, kTileThreads});
    kernel.blocks = tiles_;
    kernel.min_blocks = 2;
    return kernel;
  }

  Kernel summing() {
    const auto edit = [&](const Stmt& s, Kernel& k) {
      const std::string shared = reserve_shared(k, kHeaderBytes + sum_bytes()).as<Variable>()->name;
      Steps steps;
      const Expr unit = steps.let(
          k.fresh("unit"),
          prelude_value(
              i32, cat("bins::sum_unit<", term_name(term_), ">"),
              {buffer_of(k, "ordered", word_, ordered_, false),
               buffer_of(k, "starts", u16, starts_, false),
               buffer_of(k, "totals", u32, totals_, false), buffer_of(k, "partial", u32, partial_),
               buffer_of(k, "arrivals", u32, arrivals_), as_int(tiles_), items_ * kTileThreads,
               as_int(bin_bits_), as_int(buckets_), as_int(unit_bits_), as_int(pitch_),
               as_int(slots_), as_int(piece_)}));
      const Stmt stores = rewrite(with_block_index(s, unit), [&](const Expr& e) {
        const auto* load = e.as<Load>();
        for (const Result& row : load != nullptr ? sums_.results : std::vector<Result>()) {
          if (variant_.storage(row.tensor).buffer() != load->name) continue;
          const Expr first = kHeaderBytes / 4 + pitch_ * static_cast<int>(row.tensor.output());
          return make_load(load->type, shared,
                           as_int(first) + (as(i32, load->index) & as_int(unit_ - 1)),
                           load->predicate);
        }
        return Expr();
      });
      const Expr count = as_int(ceil_div(sums_.tensor.size(0), unit_));
      steps.add(IfThenElse::make(
          unit >= 0 && unit < count && variable(kThreadIndex) < as_int(unit_), stores));
      return steps.nested();
    };
    const Stage& stage = tiled(variant_, *step_.root, {unit_, Binding::block_x, 1, kSumThreads});
    Kernel kernel = generate(variant_, {&stage, step_.is_rehearsal}, arch_, {edit, kSumThreads});
    kernel.blocks = folded((slots_ + buckets_) * units_);
    return kernel;
  }

 private:
  Expr named(const std::string& name, const Expr& value) {
    return host_value(variant_, cat(sums_.name, ".", name), value);
  }

  Expr sum_bytes() const { return pitch_ * static_cast<int>(4 * sums_.definition->outputs.size()); }

  Variant& variant_;
  const Variant::Step& step_;
  int arch_;
  const Stage &sums_, &entries_;
  Type term_, word_;
  int items_ = 0;
  Expr tiles_, bin_bits_, unit_bits_, buckets_, unit_, units_, pitch_, piece_, slots_;
  Expr totals_, arrivals_, ordered_, starts_, partial_;
};

}  // namespace

bool reads_bin_sums(const Stage& stage) {
  return bin_sums_of(stage) != nullptr;
}

std::vector<Kernel> lower_bin_sums(Variant& variant, const Variant::Step& step, int arch) {
  BinSumPlan plan(variant, step, arch);
  return {plan.ordering(), plan.summing()};
}

}  // namespace heddle::lower
