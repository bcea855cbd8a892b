#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {

Stmt lower_sort_for_cpu(const Variant& variant, const Stage& root) {
  const auto address = [&](const Node& node, size_t output) {
    if (output >= node.outputs.size()) return wide(0);
    const Tensor tensor = tensor_of(node.shared_from_this(), output);
    if (variant.graph().find(tensor) == nullptr) return wide(0);
    return variable(variant.storage(tensor).buffer(), i64);
  };
  const auto plain = [](const Expr& size) {
    return rewrite(cast(i32, size), [](const Expr& e) {
      const auto* var = e.as<Variable>();
      return var != nullptr ? variable(var->name, var->type) : Expr();
    });
  };
  const Node &node = root.tensor.node(), &entries = node.reads[0].node();
  const Sort& sort = *node.as<Sort>();
  return Evaluate::make(Call::make(
      i32, kSortOnCpu,
      {address(entries, 0), address(entries, 1), address(entries, 2), address(node, Sort::entries),
       address(node, Sort::second_words), address(node, Sort::starts), address(node, Sort::groups),
       plain(root.tensor.size(0)), plain(sort.key_count), plain(sort.are_few)},
      Call::Extern));
}

}  // namespace heddle::lower
