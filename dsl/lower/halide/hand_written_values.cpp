// A hand-written pipeline's arithmetic on data is sealed as any other. Its coordinates are
// Halide's.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/halide/hand_written.h"
#include "dsl/lower/halide/seal.h"

namespace heddle::lower {
namespace {

using Functions = std::map<std::string, Function>;

void for_each_definition(Definition& definition, const std::function<void(Definition&)>& visit) {
  visit(definition);
  for (Halide::Internal::Specialization& other : definition.specializations())
    for_each_definition(other.definition, visit);
}

void for_each_definition(Function function, const std::function<void(Definition&)>& visit) {
  if (function.has_pure_definition()) for_each_definition(function.definition(), visit);
  for (int i = 0; i < static_cast<int>(function.updates().size()); ++i)
    for_each_definition(function.update(i), visit);
}

// Halide bounds a coordinate by the definitions that it comes from, so it must see them.
std::set<std::string> feeding_coordinates(const Functions& functions) {
  std::set<std::string> names;
  const auto add_read_in = [&](const Expr& coordinate) {
    for_each<Call>(coordinate, [&](const Call* call) {
      if (!call->func.defined()) return;
      for (const auto& each : build_environment({Function(call->func)})) names.insert(each.first);
    });
  };
  for (const auto& [name, function] : functions) {
    for_each_definition(function, [&](Definition& definition) {
      for (const Expr& coordinate : definition.args()) add_read_in(coordinate);
      for (const Expr& value : definition.values()) {
        for_each<Call>(substitute_in_all_lets(value), [&](const Call* call) {
          if (is_halide_read(call))
            std::for_each(call->args.begin(), call->args.end(), add_read_in);
        });
      }
    });
  }
  return names;
}

Expr with_data_sealed(const Expr& value) {
  const auto is_scalar = [](const Variable* var) {
    return var->param.defined() && !var->param.is_buffer();
  };
  Sealer sealer;
  const Expr marked = replace(substitute_in_all_lets(value), [&](const Expr& e) {
    const bool is_halides =
        is_halide_read(e) || (e.type().is_int_or_uint() && !contains<Call>(e, is_halide_read) &&
                              !contains<Variable>(e, is_scalar));
    return is_halides ? sealer.trusted(e) : Expr();
  });
  return common_subexpression_elimination(sealer.sealed(marked, Use::value));
}

void move_to_cpu(Definition& definition) {
  for (Dim& dim : definition.schedule().dims()) {
    if (is_gpu(dim.for_type))
      dim.for_type = dim.for_type == ForType::GPUBlock ? ForType::Parallel : ForType::Serial;
    dim.device_api = Halide::DeviceAPI::None;
  }
}

}  // namespace

Halide::Func prepared_copy(const Halide::Func& pipeline, bool for_cpu) {
  const std::vector<Function> original{pipeline.function()};
  auto [outputs, functions] = deep_copy(original, build_environment(original));
  const std::set<std::string> left_open = feeding_coordinates(functions);
  for (auto& [name, function] : functions) {
    if (for_cpu) function.schedule().memory_type() = MemoryType::Auto;
    for_each_definition(function, [&, &name = name](Definition& definition) {
      if (for_cpu) move_to_cpu(definition);
      if (definition.schedule().atomic()) return;
      for (Expr& value : definition.values()) {
        if (left_open.count(name) == 0) value = with_data_sealed(value);
        if (definition.values().size() > 1) value = showing_reads_of(name, value);
      }
    });
  }
  return Halide::Func(outputs[0]);
}

}  // namespace heddle::lower
