#include "dsl/lower/halide/expand_reads.h"

#include <algorithm>

#include "dsl/graph/bounds/overflow.h"
#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"
#include "dsl/lower/halide/seal.h"
#include "dsl/stages/guests.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/row_sorts.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

bool is_seen_through(const Call* call) {
  return call->is_intrinsic();
}

// The proof that a read is inside takes abs(v) or v + 1 not to wrap, which some data makes them do.
Expr kept_inside(const Call* call) {
  std::optional<Read> read = as_read(call);
  bool is_changed = false;
  for (int axis = 0; read && axis < read->tensor.rank(); ++axis) {
    Expr& coordinate = read->index[axis];
    const std::vector<Expr> parts = graph::unguarded_parts(coordinate);
    if (parts.empty() || reads_in(bundle_of(parts)).empty()) continue;
    coordinate = max(min(coordinate, read->tensor.size(axis) - 1), 0);
    is_changed = true;
  }
  return is_changed ? read_of(read->tensor, read->index) : Expr(call);
}

// Expands what is evaluated under one condition. Each side of an if_then_else gets its own.
class Expander : public IRGraphMutator {
 public:
  Expander(const StageContext& context, Expr condition, Expander* outer)
      : context_(context),
        graph_(context.variant.graph()),
        sealer_(context.sealer),
        condition_(std::move(condition)),
        outer_(outer) {}

  using IRGraphMutator::mutate;

  // A coordinate that was expanded comes back inside the body of an inlined stage.
  Expr mutate(const Expr& e) override {
    return sealer_.is_finished(e) ? e : IRGraphMutator::mutate(e);
  }

  Expr element(const Node& node, size_t output, const Index& index) {
    if (node.is<Scan>())
      return result_of(outermost().scanned(node, index), output, node.outputs[output].type);
    const Expr exchanged = exchange(node, index);
    if (exchanged.defined()) return exchanged;
    return mutate(at_index(node, values_of(element_of(node))[output], index));
  }

  // Places past the end of a row come last.
  Values sorted(const Node& node) {
    const Stage& stage = context_.stage;
    const SortLoops loops = sort_loops(graph_, stage);
    const Expr length = node.domain[node.as<RowSort>()->axis];
    context_.variant.require(
        {length <= Expr(loops.capacity),
         cat("the rows of ", stage.name, " have at most ", loops.capacity, " elements, not {}"),
         {length}});
    Values args{own_lane()};
    for (const Expr& word : values_of(node.body)) {
      args.push_back(select(sealer_.trusted(context_.coordinates.guard(false)), mutate(word),
                            word.type().max()));
    }
    Collective collective{{}, {}, {}, false, loops.vector.has_value()};
    if (loops.threads) add_threads(collective, *loops.threads);
    const Expr first = call_to(Intrinsic::sort, args[1].type(), args, {added(collective)});
    Values words;
    while (words.size() + 1 < args.size())
      words.push_back(result_of(first, words.size(), first.type()));
    return node.as<RowSort>()->results_of(words);
  }

 private:
  using IRGraphMutator::visit;

  Expr visit(const Variable* op) override {
    const auto& reads = context_.variant.signature().scalar_reads;
    const auto read = op->param.defined() ? reads.find(op->name) : reads.end();
    return read == reads.end() ? op : read->second;
  }

  // What is evaluated anyway, under a weaker condition, serves here too.
  Expr visit(const Call* op) override {
    for (const Expander* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto known = scope->calls_.find(op);
      if (known != scope->calls_.end()) return known->second;
    }
    const Expr expanded = expand_call(op);
    return calls_[op] = expanded;
  }

  Expr expand_call(const Call* op) {
    if (op->is_intrinsic(Call::if_then_else)) return expand_choice(op);
    if (const auto fold = as_fold(op)) return expand_fold(*fold);
    if (const auto start = start_without_pieces(op)) return mutate(*start);
    if (intrinsic_of(op) == Intrinsic::is_small_call) return context_.variant.settled(op->args[0]);
    if (op->is_intrinsic(Call::unsafe_promise_clamped)) return mutate(op->args[0]);
    if (Call::as_tag(op) != nullptr) {
      const Expr value = mutate(op->args[0]);
      const bool holds =
          value.type().is_bool() && context_.variant.assume(value, Assumption::typical_size);
      return holds ? const_true() : value;
    }
    const Expr safe = kept_inside(op);
    const Expr call = IRGraphMutator::visit(safe.as<Call>());
    if (const Call* check = as_call(call, Intrinsic::check)) return reported(*check);
    const auto read = as_read(call);
    if (!read) return call;
    for (const Expander* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto known = scope->reads_.find(call);
      if (known != scope->reads_.end()) return known->second;
    }
    return reads_[call] = expand(*read);
  }

  // For a result of a fold in pieces that this variant's calls never have.
  std::optional<Expr> start_without_pieces(const Call* op) const {
    const auto fold =
        intrinsic_of(op) == Intrinsic::fold_result ? as_fold(op->args[0]) : std::nullopt;
    const Call* pieces = fold ? as_call(fold->count, Intrinsic::pieces) : nullptr;
    if (pieces == nullptr || !is_const_zero(context_.variant.settled(pieces->args[1])))
      return std::nullopt;
    return fold->start[number_of(op)];
  }

  Expander& outermost() { return outer_ != nullptr ? outer_->outermost() : *this; }

  Expr reported(const Call& check) const {
    const Expr is_reached =
        both(context_.coordinates.guard_for(both(condition_, &check)), condition_);
    std::vector<Expr> args{check.args[0], sealer_.trusted(is_reached),
                           context_.variant.fault_flag(), variable(kStatusAddress, i64),
                           Expr(fault_code(text_of(&check)))};
    const std::vector<Expr> given = operands_of(&check);
    args.insert(args.end(), given.begin() + 1, given.end());
    return call_to(Intrinsic::report_unless, boolean, args);
  }

  // It keeps a collective from looking the same in all lanes.
  Expr own_lane() const {
    const Stage& stage = context_.stage;
    const bool is_vector =
        !stage.nest.empty() && stage.loops[stage.nest.back()].binding == Binding::vectorized;
    return is_vector ? context_.coordinates.value_of(stage.nest.back()) : 0;
  }

  void add_threads(Collective& collective, int loop) const {
    const LoopData& threads = context_.stage.loops[loop];
    if (is_const_one(threads.extent)) return;
    collective.across.push_back(threads.binding);
    collective.extents.push_back(constant_value(threads.extent).value());
  }

  int added(const Collective& collective) const {
    context_.collectives.push_back(collective);
    return static_cast<int>(context_.collectives.size()) - 1;
  }

  // Every thread takes part in a scan, whatever the conditions around its use.
  Expr scanned(const Node& scan, const Index& index) {
    Expr& known = reads_[read_of(graph_.find(scan.id())->tensor, index)];
    if (known.defined()) return known;
    const Stage& stage = context_.stage;
    const ScannedAxes& axes = scan.scanned();
    const ScanLoops loops = scan_loops(graph_, stage, scan, index);
    const auto value_of = [&](int loop) { return context_.coordinates.value_of(loop); };
    Expr is_first = const_true();
    for (const int loop : loops.serial) {
      const Expr start = axes.is_reversed ? folded(cast(i32, stage.loops[loop].extent) - 1) : 0;
      is_first = both(is_first, value_of(loop) == start);
    }
    std::vector<Expr> args{own_lane(), sealer_.trusted(is_first)};

    const Reducer::State identity = identity_state(scan);
    Reducer::State seed = identity;
    for (size_t i = 0; loops.block && i < seed.size(); ++i) {
      const Tensor& prefix = stage.scan_prefixes.at(scan.id())[i];
      Index before = index;
      before.erase(before.begin() + axes.first, before.begin() + axes.end);
      before.push_back(axes.is_reversed ? value_of(*loops.block) + 1 : value_of(*loops.block) - 1);
      const Expr exists = axes.is_reversed ? before.back() < prefix.size(-1) : before.back() >= 0;
      seed[i] = if_then_else(is_first && exists, prefix(before), identity[i]);
    }
    for (const Expr& value : seed) args.push_back(mutate(value));
    const Reducer::State term = term_state(scan, scan.body);
    for (size_t i = 0; i < term.size(); ++i) {
      args.push_back(select(sealer_.trusted(context_.coordinates.guard(false)),
                            mutate(at_index(scan, term[i], index)), identity[i]));
    }

    Collective collective{sealed_reducer(scan),
                          {},
                          {},
                          axes.is_exclusive,
                          loops.vector.has_value(),
                          !loops.serial.empty(),
                          axes.is_reversed};
    for (const int loop : loops.threads) add_threads(collective, loop);
    return known = call_to(Intrinsic::scan, stored_type(scan.type()), args, {added(collective)});
  }

  Expr expand_choice(const Call* choice) {
    const Expr taken = sealer_.sealed(mutate(choice->args[0]), Use::address);
    if (const auto known = constant_value(taken)) return mutate(choice->args[*known != 0 ? 1 : 2]);
    const Expr then_value =
        Expander(context_, both(condition_, taken), this).mutate(choice->args[1]);
    const Expr else_value =
        Expander(context_, both(condition_, !taken), this).mutate(choice->args[2]);
    return Select::make(taken, then_value, else_value);
  }

  Expr expand_fold(Fold fold) {
    if (const Call* pieces = as_call(fold.count, Intrinsic::pieces)) {
      const Expr are_shared = context_.variant.settled(pieces->args[1]);
      context_.variant.shared_folds[fold.id] = are_shared;
      fold.count = Expr(pieces->args[0]);
    }
    fold.count = mutate(fold.count);
    // Past the end of a tensor, a count could be anything.
    const Expr is_reached =
        both(context_.coordinates.guard_for(cast(boolean, fold.count) && condition_), condition_);
    if (!is_const_one(is_reached))
      fold.count = select(sealer_.trusted(is_reached), fold.count, make_zero(fold.count.type()));
    fold.count = sealer_.sealed(fold.count, Use::value);
    for (Expr& value : fold.start) value = mutate(value);
    const Expr takes_step = sealer_.sealed(fold.takes_step(fold.index()), Use::value);
    Expander step(context_, both(condition_, takes_step), this);
    for (Expr& value : fold.next) value = step.mutate(value);
    return fold.call();
  }

  Expr expand(const Read& read) {
    const Stage* producer = graph_.find(read.tensor);
    if (producer == nullptr || producer->level == Level::root) return load(read);
    if (producer->level == Level::attached) return read_inside(read.tensor, read.index);
    return element(*producer->definition, read.tensor.output(), read.index);
  }

  Expr load(Read read) const {
    const Storage& storage = context_.variant.storage(read.tensor);
    const Expr condition = condition_for(read);
    for (Expr& coordinate : read.index) coordinate = sealer_.sealed(coordinate, Use::address);
    const Expr offset = offset_in(storage, read.index, context_.variant);
    const Expr guard = context_.coordinates.guard_for(offset == 0 && condition);
    return sealer_.trusted(
        load_call(storage.type, storage.buffer(), offset, both(guard, condition)));
  }

  // A value of a whole row, at the stage's own coordinates, is safe to load under no condition. All
  // lanes and both sides of a choice then share it.
  Expr condition_for(const Read& read) const {
    const Node& node = *context_.stage.definition;
    if (read.index.size() >= node.axes.size() || is_inside_fold(condition_)) return condition_;
    for (size_t axis = 0; axis < read.index.size(); ++axis) {
      if (!same_expr(read.index[axis], node.axes[axis]) ||
          !same_expr(read.tensor.shape()[axis], node.domain[axis]))
        return condition_;
    }
    return const_true();
  }

  Expr read_inside(const Tensor& tensor, Index index) const {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      index[axis] = sealer_.sealed(index[axis], Use::region);
      if (!contains<Call>(index[axis], std::not_fn(is_seen_through))) continue;
      // It may be any, so the stage must cover that whole axis. Halide sees only the second clamp,
      // and the first keeps its rewriting from overflowing.
      const Expr last = tensor.size(axis) - 1;
      const Expr inside = seal(Max::make(seal(Min::make(index[axis], last)), 0));
      index[axis] = max(min(inside, last), 0);
    }
    return sealer_.trusted(read_of(tensor, index));
  }

  // A collective whose axis lies across the lanes is a shuffle or a vote.
  Expr exchange(const Node& node, const Index& index) {
    if (!node.is<Map>() || !node.as<Map>()->exchange) return {};
    const LaneExchange& across = *node.as<Map>()->exchange;
    const Expr& own_lane = index[across.axis];
    const int lanes = context_.coordinates.lanes_along(own_lane);
    if (lanes == 0 || constant_value(node.shape()[across.axis]) != lanes) return {};
    const std::string& lane_name = own_lane.as<Variable>()->name;
    for (const Expr& other : index) {
      if (&other != &own_lane && uses(other, lane_name)) return {};
    }
    if (uses(condition_, lane_name)) {
      refuse_schedule(
          graph_, context_.stage,
          cat("the collective ", node.name(), " is under divergence: all ", lanes,
              " lanes must reach it, but an if_then_else around it depends on the lane"),
          "use select there, which evaluates both sides");
    }
    const Expr operand = mutate(at_index(node, across.operand, index));
    const int width = next_power_of_two(lanes);
    if (across.source.defined()) {
      return shuffle_call(operand, mutate(at_index(node, across.source, index)), width);
    }
    const Expr votes = ballot_call(operand, width);
    return lanes == width ? votes : votes & make_const(u32, (int64_t{1} << lanes) - 1);
  }

  const StageContext& context_;
  const StageGraph& graph_;
  Sealer& sealer_;
  Expr condition_;
  Expander* outer_;
  std::map<Expr, Expr, IRGraphDeepCompare> calls_,
      reads_;  // by their forms before and after expansion
};

// Halide bounds a remainder by its divisor even where the dividend is one value, and would then
// compute a whole axis of `producer` for the one row of a fused loop. A difference it bounds
// exactly, if it cannot see the remainder in it. It also merges a / b / c in some places and not in
// others, and then no longer sees that both are one value.
Expr with_tight_remainders(const Expr& coordinate, const Stage& producer,
                           const StageContext& context) {
  const Stage& reader = context.stage;
  if (reader.level != Level::root) return coordinate;
  const Stage* outermost = &producer;
  while (*outermost->parent != reader.tensor)
    outermost = context.variant.graph().find(*outermost->parent);
  return rewrite(coordinate, [&](const Expr& e) {
    const auto varies = [&](int loop) {
      const auto* var = context.coordinates.value_of(loop).as<Variable>();
      return var != nullptr && uses(e, var->name);
    };
    const auto inside = reader.nest.begin() + reader.depth_of(outermost->parent_loop) + 1;
    const bool divides = e.as<Div>() != nullptr || e.as<Mod>() != nullptr;
    if (!divides || !e.type().is_int() || std::any_of(inside, reader.nest.end(), varies))
      return Expr();
    const std::vector<Expr> v = operands_of(e);
    const bool may_merge = is_const(v[1]) && contains<Div>(v[0], [](const Div*) { return true; });
    const Expr quotient = Div::make(v[0], may_merge ? hidden(v[1]) : v[1]);
    return e.as<Div>() != nullptr ? quotient : v[0] - quotient * hidden(v[1]);
  });
}

// Where the data says how many rows count, many may not, so those are not loaded. Under any other
// condition, a load that waited for it would lose more than it saved.
// Work on whole rows, by folds or by other stages, has a branch around it instead.
Expr with_ragged_rows_skipped(const StageContext& context) {
  const Node& placement = *context.stage.definition;
  if (placement.axes.size() < 2 || !context.attached.empty() ||
      calls(written_out(context.variant.graph(), placement.body), Intrinsic::fold))
    return placement.body;
  const auto counts_rows = [&](const Expr& test) {
    const bool is_order = test.node_type() >= IRNodeType::LT && test.node_type() <= IRNodeType::GE;
    const Expr bare =
        replace(test, [](const Expr& e) { return as_read(e) ? make_zero(e.type()) : Expr(); });
    const auto is_tested = [&](const Halide::Var& axis) { return depends_on(bare, axis); };
    return is_order && !reads_in(test).empty() && !depends_on(test, placement.axes.back()) &&
           std::any_of(placement.axes.begin(), placement.axes.end(), is_tested);
  };
  std::vector<Placed> entries = unpack_entries(placement.body);
  for (Placed& entry : entries) {
    for (const Expr& test : conjuncts(entry.condition)) {
      if (counts_rows(test) && !calls(entry.value, Intrinsic::check))
        entry.value = if_then_else(test, entry.value, make_zero(entry.value.type()));
    }
  }
  return pack_entries(entries);
}

Expr in_loops(const Expr& expanded, const StageContext& context) {
  return rewrite(context.coordinates.bind(expanded), [&](const Expr& node) {
    const auto read = as_read(node);
    if (!read) return Expr();
    const Stage& producer = *context.variant.graph().find(read->tensor);
    const Layout& layout = producer.tensor.layout();
    Index innermost_first;
    for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
      innermost_first.push_back(with_tight_remainders(read->index[*axis], producer, context));
    }
    const auto is_it = [&](const Result& result) { return result.tensor == read->tensor; };
    const auto value = std::find_if(producer.results.begin(), producer.results.end(), is_it);
    return Call::make(context.attached.at(id_of(producer.tensor)), innermost_first,
                      static_cast<int>(value - producer.results.begin()));
  });
}

}  // namespace

Expr result_of(const Expr& first, size_t which, Type type) {
  if (which == 0) return first;
  return call_to(Intrinsic::other_result, stored_type(type), {first},
                 {attributes_of(first.as<Call>())[0], static_cast<int>(which)});
}

Expr expand_reads(const Expr& e, const StageContext& context) {
  const Expr expanded = Expander(context, const_true(), nullptr).mutate(e);
  return in_loops(context.sealer.sealed(expanded, Use::value), context);
}

Values expand_elements(const StageContext& context) {
  const Node& node = *context.stage.definition;
  Expander expander(context, const_true(), nullptr);
  Values elements = node.is<RowSort>() ? expander.sorted(node) : Values();
  for (size_t output = elements.size(); output < node.outputs.size(); ++output)
    elements.push_back(expander.element(node, output, node.coordinates()));
  // Together, so that they go on sharing their parts.
  return values_of(in_loops(context.sealer.sealed(as_one(elements), Use::value), context));
}

std::vector<Placed> expand_entries(const StageContext& context, const std::vector<Shape>& shapes) {
  const Expr body =
      Expander(context, const_true(), nullptr).mutate(with_ragged_rows_skipped(context));
  std::vector<Placed> entries = unpack_entries(body);
  for (size_t i = 0; i < entries.size(); ++i) {
    auto& [condition, index, value] = entries[i];
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      index[axis] = context.sealer.sealed(index[axis], Use::address);
      const Expr& size = shapes[i][axis];
      const bool is_clamped = is_sure(index[axis] >= 0 && index[axis] < size, size <= 0);
      if (!is_clamped && !context.sealer.is_nonnegative(index[axis]))
        condition = condition && index[axis] >= 0;
      // A mask that is seen to be false would take the checks in it along.
      const Expr has_room = constant_value(size) == 0 && calls(condition, Intrinsic::report_unless)
                                ? variable(kStatusAddress, i64) == -1
                                : size > 0;
      condition = condition && (is_clamped ? has_room : index[axis] < size);
    }
    condition = context.sealer.sealed(condition, Use::address);
    value = context.sealer.sealed(value, Use::value);
  }
  return unpack_entries(in_loops(pack_entries(entries), context));
}

std::vector<Placed> expand_guest(const StageContext& context, const Stage& guest) {
  const Hosted place = place_in(context.stage, guest);
  const Expr is_stored = context.sealer.sealed(both(place.exists, place.is_first), Use::address);
  Index index = place.index;
  for (Expr& coordinate : index) coordinate = context.sealer.sealed(coordinate, Use::address);
  std::vector<Placed> entries;
  for (const Result& result : guest.results) {
    const Expr own = values_of(guest.definition->body)[result.tensor.output()];
    Expr value = at_index(*guest.definition, own, place.index);
    if (!is_const_one(place.exists))
      value = if_then_else(place.exists, value, make_zero(own.type()));
    entries.push_back({context.coordinates.bind(is_stored), index, expand_reads(value, context)});
  }
  return entries;
}

std::array<Expr, 3> store_to(const Storage& storage, const Placed& entry,
                             const Coordinates& coordinates, const Variant& variant) {
  const Expr offset = coordinates.bind(offset_in(storage, entry.index, variant));
  const Expr mask = both(coordinates.guard(false), entry.condition);
  // In place, an element that keeps its value is not stored.
  const auto* choice = entry.value.as<Select>();
  const Call* kept = choice != nullptr ? as_call(choice->false_value, Intrinsic::load) : nullptr;
  if (kept != nullptr && text_of(kept) == storage.buffer())
    return {offset, both(mask, choice->condition), choice->true_value};
  return {offset, mask, entry.value.type().is_bool() ? cast(u8, entry.value) : entry.value};
}

}  // namespace heddle::lower
