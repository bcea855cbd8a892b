#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt extract_parameters(const Stmt& s, Kernel& k) {
  const auto buffer = [&](const std::string& name, Type type, bool is_written) {
    if (!k.is_global(name)) return;
    auto known = std::find_if(k.parameters.begin(), k.parameters.end(),
                              [&](const KernelParameter& p) { return p.name == name; });
    if (known == k.parameters.end()) {
      known = k.parameters.insert(known, {name, type.element_of(), variable(name, i64), true});
    }
    known->is_written = known->is_written || is_written;
  };
  for_each<Load>(s, [&](const Load* load) { buffer(load->name, load->type, false); });
  for_each<Store>(s, [&](const Store* store) { buffer(store->name, store->value.type(), true); });
  // A prefetch stays even if the load that it served turns out to be dead.
  for_each<Call>(s, [&](const Call* call) {
    if (intrinsic_of(call) == Intrinsic::prefetch) buffer(text_of(call), call->type, false);
  });

  std::map<Expr, Expr, IRDeepCompare> known;
  const ExprRule to_parameter = [&](const Expr& e) {
    const auto* var = e.as<Variable>();
    const HostValues& host = k.variant.host();
    if (var != nullptr ? host.find(var->name) == nullptr : !host.can_evaluate(e)) return Expr();
    if (constant_value(e)) return folded(e);
    Expr& name = known[e];
    if (!name.defined()) {
      const std::optional<Intrinsic> intrinsic = intrinsic_of(e);
      const std::string fresh = k.fresh(var != nullptr ? var->name
                                        : intrinsic    ? name_of(*intrinsic)
                                                       : "size");
      k.parameters.push_back({fresh, e.type(), e});
      name = variable(fresh, e.type());
    }
    return name;
  };
  for (LocalArray& array : k.shared) array.offset = replace(array.offset, to_parameter);
  const Stmt body = replace(s, to_parameter);
  if (k.parameters.size() > rt::kMaxLaunchArguments) {
    k.refuse(nullptr,
             cat("its kernel would take ", k.parameters.size(), " parameters; the limit is ",
                 rt::kMaxLaunchArguments),
             "unroll less, or give some of its stages compute_root");
  }
  return body;
}

}  // namespace heddle::lower
