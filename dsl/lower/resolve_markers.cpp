#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"

namespace heddle::lower {
namespace {

Stmt store_in(const Expr& value) {
  if (const auto* let = value.as<Let>())
    return LetStmt::make(let->name, let->value, store_in(let->body));
  const Call* store = as_marker(value, kStore);
  if (store == nullptr) fail(HEDDLE_ERROR_INTERNAL, "Halide's lowering changed a store: ", value);
  return make_store(subject_of(store), store->args[2], store->args[0], store->args[1]);
}

}  // namespace

Stmt resolve_markers(const Stmt& s, const std::string& output) {
  const Stmt loaded = rewrite(s, [](const Expr& e) {
    const Call* load = as_marker(e, kLoad);
    if (load == nullptr) return Expr();
    return make_load(load->type, subject_of(load), load->args[0], load->args[1]);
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
