#include "dsl/lower/halide/expand_reads.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"
#include "dsl/lower/halide/seal.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/rfactor.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

bool is_seen_through(const Call* call) {
  return call->is_intrinsic();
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

  Expr element(const Node& node, const Index& index) {
    if (node.is<Scan>()) return outermost().scanned(node, index);
    const Expr exchanged = exchange(node, index);
    return exchanged.defined() ? exchanged : mutate(at_index(node, element_of(node), index));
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
    if (op->is_intrinsic(Call::unsafe_promise_clamped)) return mutate(op->args[0]);
    if (Call::as_tag(op) != nullptr) {
      const Expr value = mutate(op->args[0]);
      const bool holds =
          value.type().is_bool() && context_.variant.assume(value, Assumption::typical_size);
      return holds ? const_true() : value;
    }
    const Expr call = IRGraphMutator::visit(op);
    if (const Call* check = as_call(call, Intrinsic::check)) return reported(*check);
    const auto read = as_read(call);
    if (!read) return call;
    for (const Expander* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto known = scope->reads_.find(call);
      if (known != scope->reads_.end()) return known->second;
    }
    return reads_[call] = expand(*read);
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

  // Every thread takes part in a scan, whatever the conditions around its use.
  Expr scanned(const Node& scan, const Index& index) {
    Expr& known = reads_[read_of(graph_.find(scan.id())->tensor, index)];
    if (known.defined()) return known;
    const Stage& stage = context_.stage;
    const ScanLoops loops = scan_loops(graph_, stage, scan, index);
    const auto value_of = [&](int loop) { return context_.coordinates.value_of(loop); };
    Expr is_first = const_true();
    for (const int loop : loops.serial) is_first = both(is_first, value_of(loop) == 0);
    const bool is_vector =
        !stage.nest.empty() && stage.loops[stage.nest.back()].binding == Binding::vectorized;
    std::vector<Expr> args{is_vector ? value_of(stage.nest.back()) : 0, sealer_.trusted(is_first)};

    const Reducer::State identity = identity_state(scan);
    Reducer::State seed = identity;
    if (loops.block) {
      Index before = index;
      before.erase(before.begin() + scan.scanned().first, before.begin() + scan.scanned().end);
      before.push_back(value_of(*loops.block) - 1);
      const PackedState packed(scan);
      const Expr prefix = stage.scan_prefixes.at(scan.id())(before);
      seed = packed.unpack(
          if_then_else(is_first && before.back() >= 0, prefix, packed.pack(identity)));
    }
    for (const Expr& value : seed) args.push_back(mutate(value));
    const Reducer::State term = term_state(scan, scan.body);
    for (size_t i = 0; i < term.size(); ++i) {
      args.push_back(select(sealer_.trusted(context_.coordinates.guard(false)),
                            mutate(at_index(scan, term[i], index)), identity[i]));
    }

    Collective collective{
        sealed_reducer(scan), {}, {}, scan.scanned().is_exclusive, loops.vector.has_value(),
        !loops.serial.empty()};
    for (const int loop : loops.threads) {
      if (is_const_one(stage.loops[loop].extent)) continue;
      collective.across.push_back(stage.loops[loop].binding);
      collective.extents.push_back(constant_value(stage.loops[loop].extent).value());
    }
    context_.collectives.push_back(collective);
    return known = call_to(Intrinsic::scan, scan.type(), args,
                           {static_cast<int>(context_.collectives.size()) - 1});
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
    if (producer->level == Level::attached) return read_inside(*producer, read.index);
    return element(*producer->definition, read.index);
  }

  Expr load(Read read) const {
    const Storage& storage = context_.variant.storage(read.tensor);
    for (Expr& coordinate : read.index) coordinate = sealer_.sealed(coordinate, Use::address);
    const Expr offset = offset_in(storage, read.index, context_.variant);
    const Expr guard = context_.coordinates.guard_for(offset == 0 && condition_);
    return sealer_.trusted(
        load_call(storage.type, storage.buffer(), offset, both(guard, condition_)));
  }

  Expr read_inside(const Stage& producer, Index index) const {
    for (int axis = 0; axis < producer.tensor.rank(); ++axis) {
      index[axis] = sealer_.sealed(index[axis], Use::region);
      if (!contains<Call>(index[axis], std::not_fn(is_seen_through))) continue;
      // It may be any, so the stage must cover that whole axis. Halide sees only the second clamp,
      // and the first keeps its rewriting from overflowing.
      const Expr last = producer.tensor.size(axis) - 1;
      const Expr inside = seal(Max::make(seal(Min::make(index[axis], last)), 0));
      index[axis] = max(min(inside, last), 0);
    }
    return sealer_.trusted(read_of(producer.tensor, index));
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
    return Call::make(context.attached.at(id_of(read->tensor)), innermost_first);
  });
}

}  // namespace

Expr expand_reads(const Expr& e, const StageContext& context) {
  const Expr expanded = Expander(context, const_true(), nullptr).mutate(e);
  return in_loops(context.sealer.sealed(expanded, Use::value), context);
}

Expr expand_element(const StageContext& context) {
  const Node& node = *context.stage.definition;
  const Expr element = Expander(context, const_true(), nullptr).element(node, node.coordinates());
  return in_loops(context.sealer.sealed(element, Use::value), context);
}

std::vector<Placed> expand_entries(const StageContext& context, const std::vector<Shape>& shapes) {
  const Expr body = Expander(context, const_true(), nullptr).mutate(context.stage.definition->body);
  std::vector<Placed> entries = unpack_entries(body);
  for (size_t i = 0; i < entries.size(); ++i) {
    auto& [condition, index, value] = entries[i];
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      index[axis] = context.sealer.sealed(index[axis], Use::address);
      const Expr& size = shapes[i][axis];
      const bool is_clamped = is_sure(index[axis] >= 0 && index[axis] < size, size <= 0);
      if (!is_clamped && !context.sealer.is_nonnegative(index[axis]))
        condition = condition && index[axis] >= 0;
      condition = condition && (is_clamped ? size > 0 : index[axis] < size);
    }
    condition = context.sealer.sealed(condition, Use::address);
    value = context.sealer.sealed(value, Use::value);
  }
  return unpack_entries(in_loops(pack_entries(entries), context));
}

}  // namespace heddle::lower
