#include "tests/properties/random_schedule.h"

#include <set>

#include "dsl/graph/definitions.h"
#include "schedules/tuner/keys.h"

namespace heddle::test::pipelines {
namespace {

using Loops = std::vector<Named<Loop>>;

// The directives for one stage.
class Mapper {
 public:
  Mapper(Schedule& schedule, Listing& listing, Dice& dice, const Node& y, Kind kind, Node input)
      : s(schedule), y(y), listing_(listing), dice_(dice), kind_(kind), input_(std::move(input)) {}

  /// Returns the loops that other stages may be computed at.
  Loops map_root(bool uses_warps) {
    free_ = all_axes(uses_warps);
    if (kind_ == Kind::atomic && y.type().bits() >= 32) {
      if (dice_.all_but_one_in(3)) listing_.run(HEDDLE_WRITTEN((y), s[y].combine_in_warps()));
      if (dice_.one_in(4)) listing_.run(HEDDLE_WRITTEN((y), s[y].privatize()));
    }
    if (dice_.one_in(4) && kind_ == Kind::fold) {
      const int bytes = dice_.pick<int>({16, 64, 256});
      listing_.run(HEDDLE_WRITTEN((y, bytes), s[y].bytes_in_flight(bytes)));
    }
    if (dice_.one_in(8) && kind_ == Kind::reduction) rfactor({});
    return map_loops(true);
  }

  /// A row to a power of two of threads and lanes, mostly enough of them for `length`.
  Loops map_sort(bool uses_warps, int axis, int64_t length) {
    const Named<Loop> along = listing_.declare(HEDDLE_WRITTEN((y, axis), s[y].axis(axis)));
    Loops rows = element_loops();
    rows.erase(std::find_if(rows.begin(), rows.end(),
                            [&](const Loop& loop) { return loop.id == along.id; }));
    Loops nest = rows;
    nest.push_back(along);
    reorder(nest);
    int lanes = dice_.pick<int>({1, 2, 4, 8, 16}), threads = dice_.pick<int>({1, 1, 2, 8, 32, 64});
    while (threads * lanes < length && !dice_.one_in(50))
      (threads < (uses_warps ? 32 : 512) ? threads : lanes) *= 2;
    Named<Loop> rest = along;
    if (lanes > 1) {
      const auto parts = split(rest, lanes);
      vectorize(parts.second);
      rest = parts.first;
    }
    if (threads > 1) bind(split(rest, threads).second, uses_warps ? lane : thread_x);
    rearrange(rows, true);
    Loops places;
    if (!rows.empty() && dice_.one_in(2)) {
      const auto parts = split(rows.back(), dice_.between(1, 4));
      rows.back() = parts.first;
      bind(places.emplace_back(parts.second), uses_warps ? warp : thread_y);
    }
    bind_blocks(rows);
    if (!rows.empty()) places.push_back(rows.back());
    return places;
  }

  void attach(const Named<Loop>& place, const std::vector<GpuAxis>& free) {
    listing_.run(HEDDLE_WRITTEN((y, place), s[y].compute_at(place)));
    if (dice_.one_in(6)) {
      const Memory memory = dice_.one_in(3) ? Memory::registers : Memory::shared;
      listing_.run(HEDDLE_WRITTEN((y, memory), s[y].store_in(memory)));
    }
    if (dice_.one_in(8)) {
      const int pitch = dice_.pick<int>({2, 8, 33});
      listing_.run(HEDDLE_WRITTEN((y, pitch), s[y].row_pitch(pitch)));
    }
    free_ = free;
    if (dice_.all_but_one_in(4)) map_loops(false);
  }

  static std::vector<GpuAxis> all_axes(bool uses_warps) {
    return uses_warps ? std::vector{warp, lane} : std::vector{thread_z, thread_y, thread_x};
  }
  const std::vector<GpuAxis>& free_axes() const { return free_; }

  // These have the names that they have in the listing.
  Schedule& s;
  const Node& y;

 private:
  int factor() { return dice_.pick<int>({1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32, 32, 33, 64}); }

  static std::pair<Named<Loop>, Named<Loop>> halves(const Named<Split>& split) {
    return {{split.outer, split.code + ".outer"}, {split.inner, split.code + ".inner"}};
  }

  std::pair<Named<Loop>, Named<Loop>> split(const Named<Loop>& loop, int size,
                                            Tail tail = Tail::guard) {
    return halves(
        listing_.declare(HEDDLE_WRITTEN((y, loop, size, tail), s[y].split(loop, size, tail))));
  }

  void bind(const Named<Loop>& loop, GpuAxis axis) {
    listing_.run(HEDDLE_WRITTEN((y, loop, axis), s[y].bind(loop, axis)));
  }

  void vectorize(const Named<Loop>& loop) {
    listing_.run(HEDDLE_WRITTEN((y, loop), s[y].vectorize(loop)));
  }

  void unroll(const Named<Loop>& loop) {
    listing_.run(HEDDLE_WRITTEN((y, loop), s[y].unroll(loop)));
  }

  void reorder(const Loops& loops) {
    const auto order = listed<Loop>(loops);
    if (loops.size() > 1) listing_.run(HEDDLE_WRITTEN((y, order), s[y].reorder(order)));
  }

  Named<Loop> last_term_loop() {
    return listing_.declare(HEDDLE_WRITTEN((y), s[y].loops().back()));
  }

  // The stage's other loops must stay what they were.
  void rfactor(const Loops& kept) {
    const auto extents = [&] {
      return join(kept, ", ", [&](const Loop& loop) { return s[y].extent(loop); });
    };
    const std::string before = extents();
    const Named<Loop> terms = last_term_loop();
    const auto parts = split(terms, factor());
    const Named<Loop> loop = dice_.one_in(3) ? parts.second : parts.first;
    listing_.run(HEDDLE_WRITTEN((loop), s.rfactor(loop)));
    if (extents() != before)
      throw std::logic_error(cat("rfactor made loops of ", before, " into loops of ", extents()));
  }

  void map_terms() {
    Named<Loop> terms = last_term_loop();
    if (dice_.one_in(6)) {
      const auto parts = split(terms, dice_.between(2, 4));
      bind(parts.second, cluster_block);
      reorder({parts.second, terms = parts.first});
    }
    if (dice_.all_but_one_in(3) && !free_.empty()) {
      const GpuAxis axis = free_.back();
      const int threads = axis == lane ? dice_.pick<int>({2, 8, 20, 32}) : factor();
      const int vector = dice_.pick<int>({1, 1, 2, 4, 8});
      listing_.run(HEDDLE_WRITTEN((y, terms, axis, threads, vector),
                                  s[y].reduce_across(terms, axis, threads, vector)));
    } else if (dice_.one_in(2)) {
      unroll(split(terms, dice_.between(2, 4)).second);
    }
  }

  Loops element_loops() {
    const auto all = listing_.declare(HEDDLE_WRITTEN((y), s[y].loops()));
    Loops loops;
    while (loops.size() < (kind_ == Kind::reduction ? y.shape().size() : all.size()))
      loops.emplace_back(all[loops.size()], cat(all.code, "[", loops.size(), "]"));
    return loops;
  }

  void rearrange(Loops& loops, bool is_root) {
    if (loops.size() < 2) return;
    if (dice_.one_in(4) && kind_ != Kind::scan) {
      std::swap(loops[dice_.between(0, loops.size() - 2)], loops.back());
      reorder(loops);
    }
    if (dice_.one_in(is_root ? 2 : 4)) {
      const auto first = loops.begin() + dice_.between(0, loops.size() - 2);
      const auto fused = listed<Loop>(Loops(first, loops.end()));
      *first = listing_.declare(HEDDLE_WRITTEN((y, fused), s[y].fuse(fused)));
      loops.erase(first + 1, loops.end());
    }
  }

  // From the inside out: a vector, threads and unrolled steps. Returns the loops that it split off.
  Loops split_inner(Loops& loops, bool is_root) {
    Loops inner;
    const auto take = [&](int size, bool from_last = false) {
      const bool is_last = from_last || inner.empty() || !dice_.one_in(3);
      Named<Loop>& whole = is_last ? loops.back() : loops[dice_.between(0, loops.size() - 1)];
      const Tail other =
          is_root ? dice_.pick<Tail>({Tail::exact, Tail::one_tile, Tail::align, Tail::align,
                                      Tail::shift_inwards, Tail::shift_inwards})
                  : Tail::round_up;
      const auto parts = split(whole, size, dice_.one_in(10) ? other : Tail::guard);
      whole = parts.first;
      return *inner.insert(inner.begin(), parts.second);
    };
    const size_t kept =
        kind_ == Kind::reduction || (is_root && dice_.one_in(4)) ? dice_.between(0, 1) : 0;
    // Split off first and run outside the others, it spreads the lanes of a vector apart.
    std::optional<Named<Loop>> phase;
    const int64_t extent = known_value(s[y].extent(loops.back())).value_or(1);
    if (kind_ != Kind::scan && dice_.one_in(extent > 2 && extent % 2 == 0 ? 2 : 10))
      std::tie(loops.back(), phase) = split(loops.back(), dice_.pick<int>({2, 2, 2, 3}));
    // Whole warps of whole vectors are what the passes that coalesce look for.
    const bool fills_warps = is_root && kind_ != Kind::reduction && dice_.one_in(phase ? 2 : 6);
    if (fills_warps) {
      vectorize(take(dice_.pick<int>({4, 4, 8})));
      bind(take(32, true), free_.back());
      free_.pop_back();
    } else if (dice_.one_in(2) && kind_ != Kind::reduction) {
      vectorize(take(dice_.pick<int>({2, 3, 4, 8, 8, 16})));
    }
    for (int bound = dice_.between(0, 2); bound > 0 && free_.size() > kept; --bound) {
      const GpuAxis axis = free_[free_.size() - 1 - kept];
      free_.erase(free_.end() - 1 - kept);
      bind(take(axis == lane       ? dice_.pick<int>({4, 16, 24, 32})
                : inner.size() > 1 ? dice_.between(1, 8)
                                   : factor()),
           axis);
    }
    if (is_root && kind_ <= Kind::stored && dice_.one_in(10))
      bind(take(dice_.between(2, 3)), cluster_block);
    if (dice_.one_in(3)) unroll(take(dice_.between(2, 3)));
    if (phase) inner.insert(inner.begin(), *phase);
    return inner;
  }

  void bind_blocks(Loops& loops) {
    std::vector<GpuAxis> axes{block_z, block_y, block_x};
    for (Named<Loop>& loop : loops) {
      if (axes.empty() || !dice_.all_but_one_in(5)) continue;
      const int count = dice_.between(1, 5);
      if (dice_.one_in(5) && axes.back() == block_x) {
        loop = halves(listing_.declare(
                          HEDDLE_WRITTEN((y, loop, count), s[y].grid_stride(loop, count))))
                   .second;
      } else {
        bind(loop, axes.back());
      }
      axes.pop_back();
      if (dice_.one_in(10))
        listing_.run(HEDDLE_WRITTEN((y, input_, loop, count), s[y].prefetch(input_, loop, count)));
    }
  }

  Loops map_loops(bool is_root) {
    Loops loops = element_loops();
    rearrange(loops, is_root);
    Loops inner = loops.empty() ? Loops() : split_inner(loops, is_root);
    Loops nest = loops;
    nest.insert(nest.end(), inner.begin(), inner.end());
    reorder(nest);
    if (kind_ == Kind::reduction) {
      if (dice_.one_in(5) && is_root) rfactor(nest);
      map_terms();
    }
    if (!is_root) return {};
    bind_blocks(loops);
    // Further out, a stage would often be too large for shared memory.
    if (!loops.empty()) inner.insert(inner.end(), 2, loops.back());
    return inner;
  }

  Listing& listing_;
  Dice& dice_;
  Kind kind_;
  Node input_;
  std::vector<GpuAxis> free_;
};

// Where the operands of a stage may be computed.
struct Host {
  Loops places;
  bool uses_warps = false;
  std::vector<GpuAxis> free;
};

void attach(Mapper& mapper, Dice& dice, const Host& host) {
  const Named<Loop> place = dice.pick(host.places);
  // Outside the thread loops, their axes are free again.
  mapper.attach(place, dice.one_in(2) ? Mapper::all_axes(host.uses_warps) : host.free);
}

Host map_root(Schedule& s, Listing& listing, Dice& dice, const Operation& operation,
              const Node& input) {
  const Node& y = operation.result;
  const Kind kind = operation.kind;
  Host host;
  host.uses_warps = dice.one_in(3);
  std::optional<Node> cache;
  if (dice.one_in(6) && kind <= Kind::fold) {
    const Memory memory = dice.one_in(2) ? Memory::registers : Memory::shared;
    cache = listing.declare(HEDDLE_WRITTEN((y, memory), s.cache_write(y, memory)));
  }
  Mapper mapper(s, listing, dice, y, cache ? Kind::pointwise : kind, input);
  if (kind == Kind::sort && !cache && dice.all_but_one_in(8)) {
    const int axis = operation.moves_along->front();
    const int64_t length = known_value(operation.operands[0].size(axis)).value_or(64);
    host.places = mapper.map_sort(host.uses_warps, axis, length);
  } else {
    host.places = mapper.map_root(host.uses_warps);
  }
  host.free = mapper.free_axes();
  if (cache && !host.places.empty()) {
    Mapper of_cache(s, listing, dice, *cache, kind, input);
    attach(of_cache, dice, host);
  }
  return host;
}

bool is_map_or_reduction(const Operation& operation) {
  return operation.kind == Kind::pointwise || operation.kind == Kind::gather ||
         operation.kind == Kind::reduction;
}

// The axes of the host's domain that have the sizes of the guest's, in any order.
std::optional<std::vector<int>> matching_axes(Dice& dice, const Tensor& guest, const Tensor& host) {
  const Shape& domain = host.node().domain;
  std::vector<int> axes;
  for (const Expr& size : guest.shape()) {
    std::vector<int> free;
    for (int axis = 0; axis < static_cast<int>(domain.size()); ++axis) {
      if (graph::same_expr(size, domain[axis]) && std::count(axes.begin(), axes.end(), axis) == 0)
        free.push_back(axis);
    }
    if (free.empty()) return std::nullopt;
    axes.push_back(dice.pick(free));
  }
  return axes;
}

// Returns the stages that have no loops of their own afterwards.
std::set<const graph::Node*> share_kernels(Schedule& s, const Pipeline& pipeline, Dice dice,
                                           Listing& listing) {
  std::set<const graph::Node*> taken, hosts;
  for (const Operation& first : pipeline.operations) {
    for (const Operation& second : pipeline.operations) {
      const Node &guest = first.result, &host = second.result;
      if (&guest.node() == &host.node() || !is_map_or_reduction(first) ||
          !is_map_or_reduction(second) ||
          taken.count(&guest.node()) + taken.count(&host.node()) + hosts.count(&guest.node()) > 0)
        continue;
      if (first.kind == Kind::reduction && second.kind == Kind::reduction && dice.one_in(4)) {
        listing.run(HEDDLE_WRITTEN((guest, host), s.reduce_together({guest, host})));
        taken.insert({&guest.node(), &host.node()});
      } else if (const auto matching = matching_axes(dice, guest, host);
                 matching && dice.one_in(4)) {
        const std::vector<int>& axes = *matching;
        listing.run(HEDDLE_WRITTEN((guest, host, axes), s.store_with(guest, host, axes)));
        taken.insert(&guest.node());
        hosts.insert(&host.node());
      }
    }
  }
  return taken;
}

}  // namespace

Schedule plain_default(const Signature& signature, Listing& listing) {
  const auto outputs = listed<Tensor>(signature.outputs);
  listing.add(cat("const Schedule s = default_schedule(std::vector<Tensor>", outputs.code, ")"));
  return default_schedule(outputs);
}

Schedule with_random_knobs(const Signature& signature, Recipe& recipe, Listing& listing) {
  const auto outputs = listed<Tensor>(signature.outputs);
  Definition definition{signature.arguments()};
  definition.schedule = [&](const Knobs& knobs) { return default_schedule(outputs, knobs); };
  listing.add("Knobs knobs");
  Knobs knobs;
  for (const auto& [name, choices] : tuner::Probe(definition, {}).space) {
    Dice dice = recipe.dice("knob " + name);
    if (choices.size() < 2 || !dice.all_but_one_in(3)) continue;
    const std::string& value = choices[dice.between(1, choices.size() - 1)];
    // The stages that read one knob may each have other choices.
    knobs.emplace(name, value).first->second.is_hint = true;
    listing.add(cat("knobs.emplace(", spelling(name), ", ", spelling(value),
                    ").first->second.is_hint = true"));
  }
  if (recipe.dice("batch_invariant").one_in(6)) {
    knobs.emplace("batch_invariant", 1);
    listing.add("knobs.emplace(\"batch_invariant\", 1)");
  }
  listing.add(
      cat("const Schedule s = default_schedule(std::vector<Tensor>", outputs.code, ", knobs)"));
  return default_schedule(outputs, knobs);
}

Schedule with_random_directives(const Pipeline& pipeline, const Signature& signature,
                                Recipe& recipe, int attempt, Listing& listing) {
  const auto outputs = listed<Tensor>(signature.outputs);
  listing.add(cat("Schedule s(std::vector<Tensor>", outputs.code, ")"));
  Schedule s(outputs);
  const Node& input = pipeline.inputs[0];
  std::map<const graph::Node*, Host> hosts;  // for each stage, of the nearest root that reads it
  std::set<const graph::Node*> mapped =
      share_kernels(s, pipeline, recipe.dice(cat("directives ", attempt, " guests")), listing);
  for (auto at = pipeline.operations.rbegin(); at != pipeline.operations.rend(); ++at) {
    const Node& y = at->result;
    if (!mapped.insert(&y.node()).second) continue;
    Dice dice = recipe.dice(cat("directives ", attempt, " ", at->part));
    Mapper mapper(s, listing, dice, y, at->kind, input);
    Host host = hosts[&y.node()];
    const bool is_output = signature.has_output_of(y);
    const bool is_map = at->kind == Kind::pointwise || at->kind == Kind::gather;
    const bool attaches = dice.one_in(2), is_stored = dice.one_in(3);
    const bool may_attach =
        is_map || at->kind == Kind::reduction || (at->kind <= Kind::fold && dice.one_in(8));
    if (attaches && !is_output && !host.places.empty() && may_attach) {
      attach(mapper, dice, host);
    } else if (at->kind != Kind::update && (is_output || !is_map || is_stored)) {
      if (!is_output) listing.run(HEDDLE_WRITTEN((y), s[y].compute_root()));
      host = {};
      if (dice.all_but_one_in(is_output ? 8 : 3)) host = map_root(s, listing, dice, *at, input);
    }
    for (const Node& operand : at->operands) hosts[&operand.node()] = host;
  }

  Dice dice = recipe.dice(cat("directives ", attempt, " cache"));
  if (dice.one_in(4) && !hosts[&input.node()].places.empty()) {
    const Memory memory = dice.one_in(4) ? Memory::registers : Memory::shared;
    const Node cache =
        listing.declare(HEDDLE_WRITTEN((input, memory), s.cache_read(input, memory)));
    Mapper mapper(s, listing, dice, cache, Kind::pointwise, input);
    attach(mapper, dice, hosts[&input.node()]);
  }
  return s;
}

}  // namespace heddle::test::pipelines
