// The root stage becomes a Func of its own loops, with tails as masks on its loads and its store.
// A stage inside it becomes a Func of its axes, whose region Halide infers. A reduction also gets
// a Func for its running state, in registers, with a copy for each lane of a vectorized term loop.
#include "dsl/lower/kernel_pipeline.h"

#include <algorithm>

#include "dsl/lower/definitions.h"
#include "dsl/lower/expand_reads.h"
#include "dsl/lower/folds.h"

namespace heddle::lower {
namespace {

using Halide::Func;
using Halide::LoopLevel;
using Halide::Var;
using Halide::VarOrRVar;
using State = Reducer::State;

// A Func's dimensions for some loops of a stage.
using Dimensions = std::map<int, VarOrRVar>;

Expr hidden(const Expr& e) {
  return pure_call(e.type(), cat(kHidden, ":"), {e});
}

// Halide takes a vector apart where it divides a coordinate by 2 to 4, and markers with it.
Expr with_small_divisors_hidden(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    const std::vector<Expr> v = operands_of(e);
    const bool divides = (e.as<Div>() != nullptr || e.as<Mod>() != nullptr) && !e.type().is_float();
    if (!divides || constant_value(v[1]).value_or(INT64_MAX) > 4 || is_const_one(v[1]))
      return Expr();
    return with_operands(e, {v[0], hidden(v[1])});
  });
}

Expr sum_of(const std::map<int, Expr>& loops) {
  Expr sum = 0;
  for (const auto& [loop, value] : loops) sum += value;
  return sum;
}

class PipelineBuilder {
 public:
  PipelineBuilder(Variant& variant, Expr may_commit, bool for_cpu)
      : variant_(variant),
        graph_(variant.graph()),
        may_commit_(std::move(may_commit)),
        for_cpu_(for_cpu) {}

  KernelPipeline build(const Stage& root) {
    for (const Stage& stage : graph_.stages) {
      if (stage.placement != Placement::inlined && &graph_.root_of(stage) == &root) define(stage);
    }
    for (const auto& [id, function] : attached_) {
      const Stage& stage = *graph_.find(id);
      Func(function).compute_at(levels_.at({graph_.find(*stage.parent), stage.parent_loop}));
    }
    return std::move(result_);
  }

 private:
  std::string tagged(const Stage& stage, int loop, Binding binding) {
    result_.tags.push_back({&stage, loop, binding, stage.loops[loop].name});
    return cat(stage.loops[loop].name, "#", result_.tags.size() - 1, "#");
  }

  // Halide wants one Parameter behind each name, and an expression without repeats.
  Expr closed(const Expr& root) {
    const Expr whole = for_cpu_ ? with_small_divisors_hidden(root) : root;
    return common_subexpression_elimination(replace(whole, [&](const Expr& e) {
      const auto* var = e.as<Variable>();
      if (var == nullptr || variant_.host().find(var->name) == nullptr) return Expr();
      std::vector<Halide::Parameter>& all = result_.parameters;
      auto known = std::find_if(all.begin(), all.end(),
                                [&](const Halide::Parameter& p) { return p.name() == var->name; });
      if (known == all.end()) known = all.emplace(all.end(), var->type, false, 0, var->name);
      return Variable::make(var->type, var->name, *known);
    }));
  }

  Expr extent_of(const Stage& stage, int loop) {
    return closed(folded(cast(i32, stage.loops[loop].extent)));
  }

  // The loops that a stage's Funcs have as dimensions, innermost first.
  static std::vector<int> pure_loops(const Stage& stage) {
    std::vector<int> loops =
        stage.placement == Placement::root ? stage.nest : stage.definition->layout;
    loops.erase(std::remove_if(loops.begin(), loops.end(),
                               [&](int loop) { return stage.loops[loop].reduces; }),
                loops.end());
    return {loops.rbegin(), loops.rend()};
  }

  // The offset, mask and value of one store.
  std::vector<Expr> store_to(const Storage& storage, const Coordinates& coordinates,
                             const Placed& entry) {
    const Expr offset = coordinates.bind(offset_in(storage, entry.index, variant_));
    const Expr mask = both(coordinates.guard(false), entry.condition);
    // In place, an element that keeps its value is not stored.
    const auto* choice = entry.value.as<Select>();
    const Call* kept = choice != nullptr ? as_marker(choice->false_value, kLoad) : nullptr;
    if (kept != nullptr && subject_of(kept) == storage.buffer())
      return {offset, both(mask, choice->condition), choice->true_value};
    return {offset, mask, entry.value.type().is_bool() ? cast(u8, entry.value) : entry.value};
  }

  Expr stored(const Stage& stage, const Coordinates& coordinates, const Expr& value) {
    const TensorNode& node = *stage.definition;
    const std::string& own_id = stage.tensor.node().id;
    if (node.kind != TensorNode::Kind::placement) {
      const Storage& storage = variant_.storage(own_id);
      return marker(u8, kStore, storage.buffer(),
                    store_to(storage, coordinates, {const_true(), node.coordinates(), value}));
    }
    std::vector<Placed> entries = unpack_entries(value);
    std::vector<std::string> buffers;
    std::vector<Expr> operands;
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string& id = i == 0 ? own_id : node.companions[i - 1];
      if (graph_.find(id) == nullptr) continue;
      const Storage& storage = variant_.storage(id);
      Placed& entry = entries[i];
      entry.condition = both(may_commit_, entry.condition);
      for (size_t axis = 0; axis < entry.index.size(); ++axis) {
        const Expr& coordinate = entry.index[axis];
        entry.condition = entry.condition && coordinate >= 0 && coordinate < storage.shape[axis];
      }
      if (node.adds_atomically) entry.value = atomic_addend(entry.value, kPlainAdd);
      buffers.push_back(storage.buffer());
      for (const Expr& operand : store_to(storage, coordinates, entry)) operands.push_back(operand);
    }
    return marker(u8, kStore, join(buffers, " "), operands);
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
    const TensorNode& node = *stage.definition;
    const bool reduces = node.kind == TensorNode::Kind::reduction;
    Function function(stage.name + "#");
    Expr value = reduces ? reduced(stage, given) : Expr();
    for (const int loop : stage.nest) {
      if (stage.loops[loop].reduces) given[loop] = 0;
    }
    const Coordinates coordinates(stage, given, variant_);
    if (!value.defined()) {
      value = expand_element({variant_, stage, coordinates, attached_, result_.collectives});
      value = with_states_in(value, sum_of(given));
    }
    if (stage.placement == Placement::root) value = stored(stage, coordinates, value);
    function.define(args, {closed(value)});

    Func func(function);
    if (stage.placement == Placement::root) {
      for (const auto& [loop, var] : dimensions) func.bound(var.var, 0, extent_of(stage, loop));
      result_.output = func;
    } else {
      attached_.emplace(stage.tensor.node().id, function);
      result_.stages[func.name()] = &stage;
      if (stage.row_pitch > 0 && !args.empty()) func.align_storage(Var(args[0]), stage.row_pitch);
      if (stage.memory == Memory::shared) func.store_in(MemoryType::GPUShared);
      if (stage.memory == Memory::registers) func.store_in(MemoryType::Register);
    }
    dimensions = arrange(func, stage, dimensions, 0);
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

  // Gives one definition of a Func the loops of the nest from depth `first` on, and returns them.
  Dimensions arrange(Halide::Stage definition, const Stage& stage, Dimensions dimensions,
                     int first) {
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
      if (stage.placement == Placement::root || stage.loops[r.whole].reduces ||
          !is_wanted(r.whole)) {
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
      if (dimensions.count(*loop) == 0) continue;
      const VarOrRVar& var = dimensions.at(*loop);
      innermost_first.push_back(var);
      if (!for_cpu_ || stage.depth_of(*loop) < first) continue;
      if (stage.loops[*loop].binding == Binding::vectorized) definition.vectorize(var);
      if (stage.loops[*loop].binding == Binding::parallel) definition.parallel(var);
    }
    for (const auto& [loop, var] : dimensions) {
      if (stage.depth_of(loop) < 0) innermost_first.push_back(var);
    }
    if (!innermost_first.empty()) definition.reorder(innermost_first);
    definition.never_partition_all();
    return dimensions;
  }

  // Defines the running state of a reduction, and returns its result at `element`.
  Expr reduced(const Stage& stage, const std::map<int, Expr>& element) {
    const TensorNode& node = *stage.definition;
    const int first = first_term_depth(stage);
    std::vector<int> pure = pure_loops(stage);
    std::vector<int> terms;  // innermost first
    Collective collective{*node.reducer, {}};
    int lanes = 0;
    for (auto loop = stage.nest.rbegin(); loop != stage.nest.rend(); ++loop) {
      const LoopData& data = stage.loops[*loop];
      if (!data.reduces) continue;
      if (is_thread(data.binding) && !is_const_one(data.extent))
        collective.across.push_back(data.binding);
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

    const Coordinates coordinates(stage, given, variant_);
    const State identity = identity_state(node);
    Function function(stage.name + "#state");
    function.define(names, identity);
    const auto state_at = [&](const std::vector<Expr>& index) {
      State state;
      for (int i = 0; i < function.outputs(); ++i) state.push_back(Call::make(function, index, i));
      return state;
    };
    State term = term_state(node, node.body);
    for (size_t i = 0; i < term.size(); ++i) {
      term[i] = select(
          coordinates.guard(true),
          expand_reads(term[i], {variant_, stage, coordinates, attached_, result_.collectives}),
          identity[i]);
    }
    State next = node.reducer->combine(state_at(here), term);
    for (Expr& value : next) {
      value = with_states_in(value, sum_of(given));
      // Halide trims iterations that leave the state as it is, and a loop that then starts at a
      // size cannot index registers.
      value = closed(for_cpu_ ? value : hidden(value));
    }
    function.define_update(here, next, domain);

    running_state_ = Func(function);
    result_.stages[function.name()] = &stage;
    if (!for_cpu_) running_state_.store_in(MemoryType::Register);
    arrange(running_state_, stage, initial, first);
    dimensions = arrange(running_state_.update(), stage, dimensions, first);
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
    const State total = combine_all(*node.reducer, partial);
    if (collective.across.empty()) return node.reducer->result(total);
    result_.collectives.push_back(collective);
    return marker(node.type, kAllReduce, std::to_string(result_.collectives.size() - 1), total);
  }

  Variant& variant_;
  const StageGraph& graph_;
  Expr may_commit_;
  bool for_cpu_;
  KernelPipeline result_;
  std::map<std::string, Function> attached_;
  std::map<std::pair<const Stage*, int>, LoopLevel> levels_;
  Func running_state_;
};

// Ends Halide's lowering at the seam.
struct Lowered : std::exception {
  explicit Lowered(Stmt s) : statement(std::move(s)) {}

  Stmt statement;
};

class Seam : public IRMutator {
  using IRMutator::mutate;
  Stmt mutate(const Stmt& s) override { throw Lowered(s); }
};

}  // namespace

LoopTag KernelPipeline::tag_of(const For* loop) const {
  // Halide joins the names of a loop's ancestors, so the last tag is the loop's own.
  const size_t end = loop->name.rfind('#');
  const size_t start = loop->name.rfind('#', end - 1);
  const std::string number = loop->name.substr(start + 1, end - start - 1);
  const bool is_tagged = start != std::string::npos && !number.empty() &&
                         number.find_first_not_of("0123456789") == std::string::npos;
  return is_tagged ? tags[std::stoi(number)] : LoopTag{nullptr, -1, Binding::serial, "i"};
}

KernelPipeline make_pipeline(Variant& variant, const Variant::Step& step, bool for_cpu) {
  return PipelineBuilder(variant, variant.may_commit(step), for_cpu).build(*step.root);
}

Stmt lower_with_halide(const Halide::Func& output, const Halide::Target& target) {
#ifdef __SANITIZE_ADDRESS__
  // Halide otherwise lowers on a stack of its own, where ASan cannot follow an exception.
  Halide::set_compiler_stack_size(0);
#endif
  Seam seam;
  try {
    Halide::Internal::lower({output.function()}, "heddle", target, {},
                            Halide::LinkageType::External, {}, false, {&seam});
  } catch (const Lowered& lowered) {
    return lowered.statement;
  }
  fail(HEDDLE_ERROR_INTERNAL, "Halide did not run the custom lowering pass");
}

}  // namespace heddle::lower
