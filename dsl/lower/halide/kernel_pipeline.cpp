// The root stage becomes a Func of its own loops, with tails as masks on its loads and its store.
// A stage inside it becomes a Func of its axes, whose region Halide infers. A reduction also gets
// a Func for its running state, in registers, with a copy for each lane of a vectorized term loop.
#include "dsl/lower/halide/kernel_pipeline.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"
#include "dsl/ir/sealed.h"
#include "dsl/lower/halide/expand_reads.h"
#include "dsl/lower/halide/packed_extreme.h"
#include "dsl/lower/halide/seam.h"
#include "dsl/stages/guests.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

using Halide::Func;
using Halide::LoopLevel;
using Halide::Var;
using Halide::VarOrRVar;
using State = Reducer::State;

// A Func's dimensions for some loops of a stage.
using Dimensions = std::map<int, VarOrRVar>;

// Halide skips a stage if no select takes its value. Its loads would then wait for the condition's,
// and a condition in the step of a fold has no value yet. Only a placement often skips its rows.
Expr with_choices_sealed(const Expr& root, bool may_skip) {
  if (may_skip && !calls(root, Intrinsic::fold)) return root;
  return rewrite(root, [&](const Expr& e) {
    const auto* choice = e.as<Select>();
    const auto reads_a_stage = [](const Call* call) { return call->call_type == Call::Halide; };
    const bool must_be_sealed = choice != nullptr &&
                                (may_skip ? is_inside_fold(choice->condition)
                                          : calls(choice->condition, Intrinsic::load) ||
                                                is_inside_fold(choice->condition)) &&
                                contains<Call>(e, reads_a_stage);
    return must_be_sealed ? seal(e) : Expr();
  });
}

Expr sum_of(const std::map<int, Expr>& loops) {
  Expr sum = 0;
  for (const auto& [loop, value] : loops) sum += value;
  return sum;
}

class PipelineBuilder {
 public:
  PipelineBuilder(Variant& variant, Expr may_commit)
      : variant_(variant), graph_(variant.graph()), may_commit_(std::move(may_commit)) {}

  KernelPipeline build(const Stage& root) {
    places_ = root.definition->is<Placement>();
    for (const Stage& stage : graph_.stages) {
      if (stage.level == Level::attached && &graph_.root_of(stage) == &root) define(stage);
    }
    define(root);
    for (const auto& [id, function] : attached_) {
      const Stage& stage = *graph_.find(id);
      Func(function).compute_at(levels_.at({graph_.find(*stage.parent), stage.parent_loop}));
    }
    return std::move(result_);
  }

 private:
  std::string tagged(const Stage& stage, int loop, Binding binding) {
    std::string name = cat(stage.loops[loop].name, "#", tags_.size());
    tags_[name] = {&stage, loop, binding, stage.loops[loop].name};
    return name;
  }

  // Halide has an array for each value of a Func.
  void add_arrays(Func func, const Stage& stage, Memory memory) {
    for (int i = 0; i < func.outputs(); ++i)
      result_.stages[func.outputs() == 1 ? func.name() : cat(func.name(), ".", i)] = &stage;
    if (memory == Memory::shared) func.store_in(MemoryType::GPUShared);
    if (memory != Memory::registers) return;
    func.store_in(MemoryType::Register);
    result_.in_registers.emplace_back(func.function(), &stage);
  }

  // Halide wants one Parameter behind each name, and an expression without repeats.
  Expr closed(const Expr& root) {
    Expr whole = attached_.empty() ? root : with_choices_sealed(root, places_);
    whole = replace(whole, [&](const Expr& e) {
      const auto* var = e.as<Variable>();
      if (var == nullptr || variant_.host().find(var->name) == nullptr) return Expr();
      std::vector<Halide::Parameter>& all = result_.parameters;
      auto known = std::find_if(all.begin(), all.end(),
                                [&](const Halide::Parameter& p) { return p.name() == var->name; });
      if (known == all.end()) known = all.emplace(all.end(), var->type, false, 0, var->name);
      return Variable::make(var->type, var->name, *known);
    });
    return anchor_chains(common_subexpression_elimination(whole));
  }

  Expr extent_of(const Stage& stage, int loop) {
    return closed(folded(cast(i32, stage.loops[loop].extent)));
  }

  // The loops that a stage's Funcs have as dimensions, innermost first.
  static std::vector<int> pure_loops(const Stage& stage) {
    std::vector<int> loops = stage.level == Level::root ? stage.nest : stage.definition->layout();
    loops.erase(std::remove_if(loops.begin(), loops.end(),
                               [&](int loop) { return stage.loops[loop].reduces; }),
                loops.end());
    return {loops.rbegin(), loops.rend()};
  }

  // The stores of one point of the domain, which all come after its loads.
  struct Stores {
    std::vector<Expr> buffers, operands;
  };

  void add_store(Stores& stores, const Storage& storage, const Coordinates& coordinates,
                 const Placed& entry) {
    stores.buffers.emplace_back(storage.buffer());
    for (const Expr& operand : store_to(storage, entry, coordinates, variant_))
      stores.operands.push_back(operand);
  }

  static Expr store_call(const Stores& stores) {
    return call_to(Intrinsic::store, u8, stores.operands, stores.buffers);
  }

  void for_each_part(const Stage& stage, const std::vector<Part>& parts,
                     const std::map<int, Expr>& given,
                     const std::function<void(const StageContext&)>& body) {
    for (const Part part : parts) {
      const Coordinates coordinates(stage, given, variant_, part);
      Sealer sealer(variant_, stage);
      body({variant_, stage, coordinates, sealer, attached_, result_.collectives});
    }
  }

  void add_guests(Stores& stores, const StageContext& context, bool by_terms, const Expr& loops) {
    for (const Stage* guest : graph_.guests_of(context.stage)) {
      if (is_stored_by_terms(context.stage, *guest) != by_terms) continue;
      std::vector<Placed> entries = expand_guest(context, *guest);
      for (size_t i = 0; i < entries.size(); ++i) {
        entries[i].value = with_states_in(entries[i].value, loops);
        if (by_terms)
          entries[i].condition = both(context.coordinates.guard(true), entries[i].condition);
        add_store(stores, variant_.storage(guest->results[i].tensor), context.coordinates,
                  entries[i]);
      }
    }
  }

  void add_elements(Stores& stores, const StageContext& context, const Values& elements,
                    const Expr& loops) {
    const Node& node = *context.stage.definition;
    Expr is_kept = const_true();
    if (const auto* sort = node.as<RowSort>()) {
      const Expr& kept = node.shape()[sort->axis];
      if (!same_expr(kept, node.domain[sort->axis]))
        is_kept = context.coordinates.bind(node.axes[sort->axis] < kept);
    }
    for (const Result& result : context.stage.results) {
      add_store(stores, variant_.storage(result.tensor), context.coordinates,
                {is_kept, node.coordinates(), elements[result.tensor.output()]});
    }
    add_guests(stores, context, false, loops);
  }

  // A scan in reverse has its rounds and its threads count down. Its vectors stay in memory order.
  void mirror_reversed_scans(const Stage& stage, std::map<int, Expr>& given) const {
    std::map<int, bool> is_reversed;
    for (const ScanUse& use : scans_in(graph_, stage)) {
      const Node& scan = *use.scan->definition;
      ScanLoops loops = scan_loops(graph_, stage, scan, use.index);
      loops.serial.insert(loops.serial.end(), loops.threads.begin(), loops.threads.end());
      for (const int loop : loops.serial) {
        const bool runs_back = scan.scanned().is_reversed;
        if (is_reversed.try_emplace(loop, runs_back).first->second == runs_back) continue;
        refuse_schedule(graph_, stage, "it computes scans that run in opposite directions",
                        "give one of them compute_root");
      }
    }
    for (const auto& [loop, runs_back] : is_reversed) {
      if (runs_back) given[loop] = folded(cast(i32, stage.loops[loop].extent) - 1) - given[loop];
    }
  }

  void add_entries(Stores& stores, const StageContext& context, const Expr& loops) {
    const Node& node = *context.stage.definition;
    std::vector<const Storage*> stored(node.outputs.size());  // null where it is not needed
    std::vector<Shape> shapes(node.outputs.size());
    for (const Result& result : context.stage.results) {
      stored[result.tensor.output()] = &variant_.storage(result.tensor);
      shapes[result.tensor.output()] = variant_.storage(result.tensor).shape;
    }
    std::vector<Placed> entries =
        unpack_entries(with_states_in(pack_entries(expand_entries(context, shapes)), loops));
    for (size_t i = 0; i < entries.size(); ++i) {
      if (stored[i] == nullptr) continue;
      Placed& entry = entries[i];
      entry.condition = both(may_commit_, entry.condition);
      if (node.adds_atomically()) entry.value = atomic_addend(entry.value);
      add_store(stores, *stored[i], context.coordinates, entry);
    }
  }

  void define(const Stage& stage) {
    Dimensions dimensions;
    std::map<int, Expr> given;
    std::vector<std::string> args;
    for (const int loop : pure_loops(stage)) {
      const Var var(tagged(stage, loop, stage.loops[loop].binding));
      dimensions.emplace(loop, var);
      given[loop] = var;
      args.push_back(var.name());
    }
    const Node& node = *stage.definition;
    const bool reduces = node.is<Reduction>();
    Function function(stage.name + "#");
    Values values = reduces ? reduced(stage, given) : Values();
    if (stage.level == Level::root) mirror_reversed_scans(stage, given);
    for (const int loop : stage.nest) {
      if (stage.loops[loop].reduces) given[loop] = 0;
    }
    Stores stores;
    const std::vector<Part> parts = reduces ? std::vector{Part::tiles} : parts_of(stage);
    for_each_part(stage, parts, given, [&](const StageContext& context) {
      if (node.is<Placement>()) return add_entries(stores, context, sum_of(given));
      if (!reduces)
        values = values_of(with_states_in(as_one(expand_elements(context)), sum_of(given)));
      if (stage.level == Level::root) add_elements(stores, context, values, sum_of(given));
    });
    Values defined;
    if (stage.level == Level::attached) {
      for (const Result& result : stage.results)
        defined.push_back(closed(values[result.tensor.output()]));
    } else {
      defined.push_back(closed(store_call(stores)));
    }
    function.define(args, defined);

    Func func(function);
    if (stage.level == Level::root) {
      for (const auto& [loop, var] : dimensions) func.bound(var.var, 0, extent_of(stage, loop));
      result_.output = func;
    } else {
      attached_.emplace(id_of(stage.tensor), function);
      add_arrays(func, stage, stage.memory);
      if (stage.row_pitch > 0 && !args.empty()) func.align_storage(Var(args[0]), stage.row_pitch);
    }
    dimensions = arrange(func, 0, stage, dimensions, 0);
    LoopLevel outside_terms(func, Var::outermost());
    for (int depth = 0; depth < first_term_depth(stage); ++depth) {
      const int loop = stage.nest[depth];
      levels_[{&stage, loop}] = outside_terms = LoopLevel(func, dimensions.at(loop));
    }
    if (reduces) running_state_.compute_at(outside_terms);
  }

  static int first_term_depth(const Stage& stage) {
    const auto reduces = [&](int loop) { return stage.loops[loop].reduces; };
    return static_cast<int>(std::find_if(stage.nest.begin(), stage.nest.end(), reduces) -
                            stage.nest.begin());
  }

  // Gives the Func's pure definition (0) or its update (1) the loops of the nest from depth `first`
  // on, and returns them.
  Dimensions arrange(Func func, int which, const Stage& stage, Dimensions dimensions, int first) {
    Halide::Stage definition = which == 0 ? Halide::Stage(func) : func.update();
    const auto is_wanted = [&](int loop) {
      const std::vector<int> leaves = stage.leaves_of(loop);
      return std::any_of(leaves.begin(), leaves.end(),
                         [&](int leaf) { return stage.depth_of(leaf) >= first; });
    };
    const auto add = [&](int loop) {
      return dimensions.emplace(loop, Var(tagged(stage, loop, stage.loops[loop].binding)))
          .first->second;
    };
    const auto take = [&](int loop) { return dimensions.extract(loop).mapped(); };
    for (const Relation& r : stage.relations) {
      if (stage.level == Level::root || stage.loops[r.whole].reduces || !is_wanted(r.whole)) {
        continue;
      }
      if (!r.is_split) {
        definition.fuse(take(r.inner), take(r.outer), add(r.whole));
      } else if (!is_wanted(r.outer)) {
        definition.rename(take(r.whole), add(r.inner));
      } else {
        const VarOrRVar outer = add(r.outer);
        const bool rounds_up = r.tail == Tail::round_up && first == 0;
        definition.split(
            take(r.whole), outer, add(r.inner), extent_of(stage, r.inner),
            rounds_up ? Halide::TailStrategy::RoundUp : Halide::TailStrategy::GuardWithIf);
      }
    }
    std::vector<VarOrRVar> innermost_first;
    for (auto loop = stage.nest.rbegin(); loop != stage.nest.rend(); ++loop) {
      if (dimensions.count(*loop) > 0) innermost_first.push_back(dimensions.at(*loop));
    }
    for (const auto& [loop, var] : dimensions) {
      if (stage.depth_of(loop) < 0) innermost_first.push_back(var);
    }
    if (!innermost_first.empty()) definition.reorder(innermost_first);
    definition.never_partition_all();
    for (size_t i = 0; i < innermost_first.size(); ++i) {
      const std::string name =
          cat(func.name(), ".s", which, ".", definition.get_schedule().dims()[i].var);
      // It has the second name if Halide moves its start to 0.
      result_.tags[name] = result_.tags[name + ".rebased"] = tags_.at(innermost_first[i].name());
    }
    return dimensions;
  }

  // Defines the running state of a reduction, and returns its results at `element`.
  Values reduced(const Stage& stage, const std::map<int, Expr>& element) {
    const Node& node = *stage.definition;
    const int first = first_term_depth(stage);
    std::vector<int> pure = pure_loops(stage);
    std::vector<int> terms;  // innermost first
    const TracedReducer reducer = sealed_reducer(node);
    Collective collective{reducer, {}};
    int lanes = 0;
    for (auto loop = stage.nest.rbegin(); loop != stage.nest.rend(); ++loop) {
      const LoopData& data = stage.loops[*loop];
      if (!data.reduces) continue;
      if (is_thread(data.binding) && !is_const_one(data.extent))
        collective.across.push_back(data.binding);
      if (data.binding == Binding::cluster_block && !is_const_one(data.extent))
        collective.spans_cluster = true;
      if (data.binding == Binding::vectorized) {
        lanes = static_cast<int>(constant_value(data.extent).value());
        pure.insert(pure.begin(), *loop);
      } else {
        terms.push_back(*loop);
      }
    }

    Dimensions dimensions;
    std::map<int, Expr> given;
    std::vector<std::string> names;
    std::vector<Expr> here;
    for (const int loop : pure) {
      const bool is_inside = stage.depth_of(loop) >= first;
      const Var var(tagged(stage, loop, is_inside ? stage.loops[loop].binding : Binding::serial));
      dimensions.emplace(loop, var);
      names.push_back(var.name());
      here.push_back(given[loop] = var);
    }
    const Dimensions initial = dimensions;
    std::vector<ReductionVariable> variables;
    variables.reserve(terms.size());
    for (const int loop : terms) {
      variables.push_back(
          {tagged(stage, loop, stage.loops[loop].binding), 0, extent_of(stage, loop)});
    }
    const ReductionDomain domain = terms.empty() ? ReductionDomain() : ReductionDomain(variables);
    for (size_t i = 0; i < terms.size(); ++i) {
      const Halide::RVar var(domain, static_cast<int>(i));
      dimensions.emplace(terms[i], var);
      given[terms[i]] = var;
    }

    Function function(stage.name + "#state");
    const auto state_at = [&](const std::vector<Expr>& index) {
      State state;
      for (int i = 0; i < function.outputs(); ++i) state.push_back(Call::make(function, index, i));
      return state;
    };
    State next;
    Stores stores;
    std::optional<PackedExtreme> packed;
    // The edges first, so that the rounds without any keep the form that `skip_rounds` looks for.
    std::vector<Part> parts = parts_of(stage);
    std::reverse(parts.begin(), parts.end());
    for_each_part(stage, parts, given, [&](const StageContext& context) {
      State term = term_state(node, node.body);
      for (Expr& value : term) value = expand_reads(value, context);
      if (!function.has_pure_definition()) {
        State identity = identity_state(node);
        for (Expr& value : identity) value = expand_reads(value, context);
        if (lanes > 1) packed = PackedExtreme::of(reducer, identity, term);
        if (packed) identity = {packed->identity()};
        for (Expr& value : identity) value = closed(value);
        function.define(names, identity);
        next = state_at(here);
      }
      const State more =
          packed ? State{packed->combine(next[0], term[0])} : reducer.combine(next, term);
      for (size_t i = 0; i < next.size(); ++i)
        next[i] = select(context.coordinates.guard(true), more[i], next[i]);
      add_guests(stores, context, true, sum_of(given));
    });
    for (Expr& value : next) {
      value = with_states_in(value, sum_of(given));
      if (&value == &next.back() && !stores.buffers.empty())
        value = call_to(Intrinsic::opaque, value.type(), {value, store_call(stores)});
      // Halide trims iterations that leave the state as it is, and a loop that then starts at a
      // size cannot index registers.
      value = hidden(value);
      value = closed(next.size() > 1 ? showing_reads_of(function.name(), value) : value);
    }
    function.define_update(here, next, domain);

    running_state_ = Func(function);
    add_arrays(running_state_, stage, Memory::registers);
    arrange(running_state_, 0, stage, initial, first);
    dimensions = arrange(running_state_, 1, stage, dimensions, first);
    for (size_t depth = first; depth < stage.nest.size(); ++depth) {
      levels_[{&stage, stage.nest[depth]}] = LoopLevel(function, dimensions.at(stage.nest[depth]));
    }

    std::vector<State> partial;
    for (int lane = 0; lane < std::max(lanes, 1); ++lane) {
      std::vector<Expr> index;
      index.reserve(pure.size());
      for (const int loop : pure)
        index.push_back(stage.loops[loop].reduces ? lane : element.at(loop));
      partial.push_back(state_at(index));
    }
    const State total = packed ? State{packed->total(partial)}
                               : combine_all(partial, [&](const State& a, const State& b) {
                                   return reducer.combine(a, b);
                                 });
    Values results = reducer.results(total);
    if (collective.across.empty() && !collective.spans_cluster) return results;
    const auto id = static_cast<int>(result_.collectives.size());
    result_.collectives.push_back(collective);
    results[0] = call_to(Intrinsic::all_reduce, results[0].type(), total, {id});
    // Halide stores the values of a Func one by one, and each would repeat a call that it holds.
    const Values anchor = stage.level == Level::root ? Values{results[0]} : total;
    for (int which = 1; which < static_cast<int>(results.size()); ++which)
      results[which] = call_to(Intrinsic::other_result, results[which].type(), anchor, {id, which});
    return results;
  }

  Variant& variant_;
  const StageGraph& graph_;
  Expr may_commit_;
  bool places_ = false;
  KernelPipeline result_;
  std::map<std::string, LoopTag> tags_;  // by the name of the Var
  std::map<std::string, Function> attached_;
  std::map<std::pair<const Stage*, int>, LoopLevel> levels_;
  Func running_state_;
};

}  // namespace

KernelPipeline make_pipeline(Variant& variant, const Variant::Step& step) {
  return PipelineBuilder(variant, variant.may_commit(step)).build(*step.root);
}

Expr showing_reads_of(const std::string& function, const Expr& value) {
  Expr shown = value;
  for_each<Call>(substitute_in_all_lets(value), [&](const Call* call) {
    if (call->call_type == Call::Halide && call->name == function)
      shown = select(hidden(const_true()), shown, Cast::make(value.type(), call));
  });
  return shown;
}

}  // namespace heddle::lower
