#include "dsl/lower/variant.h"

#include <algorithm>

#include "dsl/lower/folds.h"

namespace heddle::lower {

Variant::Variant(const Signature& signature, const Specialization& specialization, VariantKind kind)
    : signature_(signature),
      graph_(specialization.graph),
      kind_(std::move(kind)),
      host_(signature.host),
      storage_(signature.storage) {
  require({specialization.condition, host_text(specialization.condition)});
  plan_steps();
  // First, since the workspace is cleared from its start.
  if (!gated_.empty()) allocate(kFaultFlag, 4);
  std::vector<const Storage*> in_order;
  for (const Argument& argument : signature.arguments) {
    if (argument.scalar) continue;
    in_order.push_back(&storage((argument.input ? *argument.input : *argument.output).node().id));
  }
  // Backwards, so that a placement has its storage before its background asks for it.
  for (auto stage = graph_.stages.rbegin(); stage != graph_.stages.rend(); ++stage) {
    const Tensor& tensor = stage->tensor;
    if (stage->placement != Placement::root) continue;
    const Storage own{stage->name + ".tmp", tensor.type(), tensor.shape(),
                      tensor.layout(),      false,         true};
    const auto [stored, is_new] = storage_.emplace(tensor.node().id, own);
    if (const auto& background = stage->definition->background)
      storage_[background->node().id] = stored->second;
    if (!is_new) continue;
    allocate(own.buffer(), product({product(own.shape), own.type.bytes()}));
    in_order.push_back(&stored->second);
  }
  for (const Storage* stored : in_order) {
    if (kind_.offsets == Offsets::narrow) {
      const Expr span = is_dense(*stored) ? product(stored->shape) : stored->reach();
      require({span <= wide(Expr(kNarrowLimit)), stored->name + " spans at most 2^30 elements"});
    }
    if (stored->is_argument && is_dense(*stored)) {
      require({stored->is_dense(), stored->name + " is dense"});
    }
  }
}

bool Variant::is_in_place(const Tensor& tensor) const {
  const auto overwrites = [&](const Argument& argument) {
    return argument.input && argument.output == tensor;
  };
  return std::any_of(signature_.arguments.begin(), signature_.arguments.end(), overwrites);
}

void Variant::plan_steps() {
  std::set<const Stage*> in_place;
  std::set<const Stage*> checking;
  std::set<const Stage*> idle;
  for (const Stage& stage : graph_.stages) {
    const TensorNode& node = *stage.definition;
    if (is_in_place(stage.tensor)) {
      in_place.insert(&graph_.writer_of(stage.tensor));
      if (node.background) idle.insert(graph_.find(*node.background));
    }
    if (node.kind == TensorNode::Kind::companion) idle.insert(&stage);
    if (stage.placement == Placement::inlined || !node.body.defined()) continue;
    const auto is_check = [](const Call* call) { return as_marker(call, kCheck) != nullptr; };
    if (contains<Call>(written_out(graph_, node.body), is_check))
      checking.insert(&graph_.root_of(stage));
  }
  bool may_have_failed = false;
  for (const Stage& stage : graph_.stages) {
    if (stage.placement != Placement::root || idle.count(&stage) > 0) continue;
    const TensorNode& node = *stage.definition;
    may_have_failed = may_have_failed || checking.count(&stage) > 0;
    // Atomic adds skip the bad entries instead.
    if (may_have_failed && in_place.count(&stage) > 0 && node.kind == TensorNode::Kind::placement &&
        !node.adds_atomically) {
      gated_.insert(&stage);
      if (checking.count(&stage) > 0) steps_.push_back({&stage, true});
    }
    steps_.push_back({&stage, false});
  }
}

Expr Variant::fault_flag() const {
  return gated_.empty() ? wide(0) : variable("workspace.start", i64);
}

Expr Variant::may_commit(const Step& step) const {
  // Never true, but no compiler can know that and drop the checks.
  if (step.is_rehearsal) return fault_flag() == 0;
  if (gated_.count(step.root) == 0) return const_true();
  return load_marker(u32, kFaultFlag, 0, const_true()) == 0;
}

void Variant::require(const Requirement& guard) {
  if (constant_value(guard.condition)) {
    try {
      check_now(guard);
    } catch (const Error& error) {
      throw NeverTaken(error.what());
    }
    return;
  }
  const auto is_same = [&](const Requirement& old) {
    return equal(old.condition, guard.condition);
  };
  if (std::none_of(guards_.begin(), guards_.end(), is_same)) guards_.push_back(guard);
}

// Offsets, keys and the like come in any number, and often in n and n + 1 at once. Guards on those
// numbers would keep nearly every call from the variant that has the fast folds over rows.
void Variant::start(const Stage& root) {
  const auto has_folds = [](const Stage& stage) {
    return !folds_in(stage.definition->body).empty();
  };
  is_minor_stage_ =
      root.tensor.rank() < 2 && std::any_of(graph_.stages.begin(), graph_.stages.end(), has_folds);
}

bool Variant::may_assume(const Expr& condition, Assumption assumption) const {
  if (!host_.can_evaluate(condition)) return false;
  if (const auto value = constant_value(condition)) return *value != 0;
  const Expr simple = simplify(condition);
  if (is_const(simple)) return is_const_one(simple);
  if (is_minor_stage_ && assumption != Assumption::alignment) return false;
  return std::count(kind_.allowed.begin(), kind_.allowed.end(), assumption) > 0;
}

bool Variant::assume(const Expr& condition, Assumption assumption) {
  if (!may_assume(condition, assumption)) return false;
  if (!constant_value(condition) && !is_const(simplify(condition))) {
    require({condition, host_text(condition)});
    assumed_.push_back(assumption);
  }
  return true;
}

bool Variant::has_assumed(Assumption assumption) const {
  return std::count(assumed_.begin(), assumed_.end(), assumption) > 0;
}

bool Variant::is_dense(const Storage& storage) const {
  return !storage.is_argument || (storage.is_written ? kind_.dense_outputs : kind_.dense_inputs);
}

bool Variant::is_in_workspace(const std::string& buffer) const {
  const HostValues::Definition* definition = host_.find(buffer);
  return definition != nullptr && std::holds_alternative<Expr>(*definition);
}

void Variant::allocate(const std::string& buffer, const Expr& bytes) {
  constexpr int kSector = 32;
  host_.define(buffer, variable("workspace.start", i64) + workspace_bytes_);
  workspace_bytes_ = folded(workspace_bytes_ + ceil_div(bytes, kSector) * kSector);
}

}  // namespace heddle::lower
