// The first and last vectors of an unaligned row are partly off. To load their lanes one by one
// would make the thread wait for them before its next load. So they are loaded whole, with elements
// of the neighbouring rows in the other lanes, unless the tensor ends there.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt widen_edges(const Stmt& s, Kernel& k) {
  if (!aligns_rows(k.variant.graph(), k.root)) return s;
  std::set<std::string> written;
  for_each<Store>(s, [&](const Store* store) { written.insert(store->name); });
  return rewrite(s, [&](const Expr& e) {
    const auto* load = e.as<Load>();
    const Storage* storage = load != nullptr ? k.variant.storage_in(load->name) : nullptr;
    const int lanes = e.type().lanes();
    if (storage == nullptr || lanes == 1 || load->predicate.as<Broadcast>() != nullptr ||
        !k.variant.is_dense(*storage) || written.count(load->name) > 0 ||
        k.access_width(load->name, load->type, load->alignment) != lanes)
      return Expr();
    const Expr& first = load->index.as<Ramp>()->base;
    const Expr is_inside = first <= folded(cast(first.type(), product(storage->shape) - lanes));
    const Expr mask = call_to(Intrinsic::widened, load->predicate.type(),
                              {load->predicate, spread(is_inside, lanes)});
    return Load::make(load->type, load->name, load->index, {}, {}, mask, load->alignment);
  });
}

}  // namespace heddle::lower
