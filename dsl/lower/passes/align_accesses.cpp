#include "dsl/lower/facts/index_facts.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class Alignment {
 public:
  Alignment(const Stmt& s, Kernel& kernel) : k_(kernel), facts_(s, kernel.variant) {}

  // What the index is a multiple of, as far as that lets one instruction move more.
  ModulusRemainder of(const std::string& buffer, Type type, const Expr& index) {
    const auto* ramp = index.as<Ramp>();
    if (ramp == nullptr || !is_const_one(ramp->stride) ||
        Kernel::find(k_.registers, buffer) != nullptr) {
      return {};
    }
    const bool is_callers = k_.is_global(buffer) && !k_.variant.is_in_workspace(buffer);
    for (int elements = kWidestAccess / type.bytes(); elements > 1; elements /= 2) {
      const Expr is_aligned =
          is_callers ? variable(buffer, i64) % (elements * type.bytes()) == 0 : const_true();
      if (type.lanes() % elements == 0 &&
          k_.variant.may_assume(is_aligned, Assumption::alignment) && may_be_wide(buffer) &&
          facts_.assume_multiples({ramp->base}, elements)) {
        k_.variant.assume(is_aligned, Assumption::alignment);
        if (is_callers)
          k_.aligned_bytes[buffer] = std::max(k_.aligned_bytes[buffer], elements * type.bytes());
        return {elements, 0};
      }
    }
    return {};
  }

 private:
  // The variant for odd inputs asks nothing of their addresses.
  bool may_be_wide(const std::string& buffer) const {
    const Storage* storage = k_.variant.storage_in(buffer);
    return storage == nullptr || k_.variant.has_dense_rows(*storage);
  }

  Kernel& k_;
  IndexFacts facts_;
};

}  // namespace

Stmt align_accesses(const Stmt& s, Kernel& k) {
  Alignment alignment(s, k);
  const Stmt loads = rewrite(s, [&](const Expr& e) {
    const auto* load = e.as<Load>();
    if (load == nullptr) return Expr();
    return Load::make(load->type, load->name, load->index, {}, {}, load->predicate,
                      alignment.of(load->name, load->type, load->index));
  });
  return rewrite_statements(loads, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr) return Stmt();
    return Store::make(store->name, store->value, store->index, {}, store->predicate,
                       alignment.of(store->name, store->value.type(), store->index));
  });
}

}  // namespace heddle::lower
