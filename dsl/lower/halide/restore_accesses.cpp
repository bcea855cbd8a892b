#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/halide/seam.h"

namespace heddle::lower {
namespace {

Stmt store_in(const Expr& value) {
  if (const auto* let = value.as<Let>())
    return LetStmt::make(let->name, let->value, store_in(let->body));
  const Call* store = as_call(value, Intrinsic::store);
  if (store == nullptr) fail(HEDDLE_ERROR_INTERNAL, "Halide's lowering changed a store");
  const size_t buffers = attribute_count(store);
  std::vector<Expr> v = operands_of(value);
  Steps steps;
  // Everything is read before anything is stored.
  for (size_t i = 0; buffers > 1 && i < v.size(); ++i) v[i] = steps.let(unique_name("t#"), v[i]);
  for (size_t i = 0; i < buffers; ++i)
    steps.add(make_store(text_of(store, i), v[3 * i + 2], v[3 * i], v[3 * i + 1]));
  return steps.nested();
}

// A reduction stores its guests as it takes each term, so those stores come inside its update.
Stmt with_stores_first(const Stmt& s, const std::string& output) {
  const auto stores_in = [&](const Expr& value, const std::function<Stmt(const Expr&)>& rest) {
    if (!calls(value, Intrinsic::store)) return Stmt();
    Expr store;
    const Expr alone = rewrite(substitute_in_all_lets(value), [&](const Expr& e) {
      const Call* hidden = as_call(e, Intrinsic::opaque);
      if (hidden == nullptr || intrinsic_of(hidden->args.back()) != Intrinsic::store) return Expr();
      store = hidden->args.back();
      return hidden->args[0];
    });
    return Block::make(make_store(output, common_subexpression_elimination(store), 0),
                       rest(common_subexpression_elimination(alone)));
  };
  return rewrite_statements(s, [&](const Stmt& statement) {
    if (const auto* let = statement.as<LetStmt>()) {
      return stores_in(let->value, [&](const Expr& value) {
        return LetStmt::make(let->name, value, let->body);
      });
    }
    const auto* update = statement.as<Store>();
    if (update == nullptr || update->name == output) return Stmt();
    return stores_in(update->value, [&](const Expr& value) {
      return make_store(update->name, value, update->index, update->predicate);
    });
  });
}

}  // namespace

Stmt restore_accesses(const Stmt& s, const std::string& output) {
  const Stmt loaded = rewrite(with_stores_first(s, output), [](const Expr& e) {
    if (const Call* hidden = as_call(e, Intrinsic::opaque)) return hidden->args[0];
    if (intrinsic_of(e) == Intrinsic::sealed_select) return opened(e);
    if (const auto* choice = e.as<Select>(); choice != nullptr && is_const_one(choice->condition))
      return choice->true_value;
    const Call* load = as_call(e, Intrinsic::load);
    if (load == nullptr) return Expr();
    return make_load(load->type, text_of(load), load->args[0], load->args[1]);
  });
  return rewrite_statements(loaded, [&](const Stmt& statement) {
    if (const auto* store = statement.as<Store>(); store != nullptr && store->name == output) {
      return store_in(store->value);
    }
    if (const auto* let = statement.as<LetStmt>(); let != nullptr && !uses(let->body, let->name)) {
      return let->body;
    }
    return Stmt();
  });
}

}  // namespace heddle::lower
