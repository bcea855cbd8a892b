#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"
#include "dsl/lower/steps.h"

namespace heddle::lower {
namespace {

Stmt store_in(const Expr& value) {
  if (const auto* let = value.as<Let>())
    return LetStmt::make(let->name, let->value, store_in(let->body));
  const Call* store = as_marker(value, kStore);
  if (store == nullptr) fail(HEDDLE_ERROR_INTERNAL, "Halide's lowering changed a store: ", value);
  const std::vector<std::string> buffers = split_string(subject_of(store), " ");
  std::vector<Expr> v = store->args;
  Steps steps;
  // Everything is read before anything is stored.
  for (size_t i = 0; buffers.size() > 1 && i < v.size(); ++i)
    v[i] = steps.let(unique_name("t#"), v[i]);
  for (size_t i = 0; i < buffers.size(); ++i)
    steps.add(make_store(buffers[i], v[3 * i + 2], v[3 * i], v[3 * i + 1]));
  return steps.nested();
}

}  // namespace

Stmt resolve_markers(const Stmt& s, const std::string& output) {
  const Stmt loaded = rewrite(s, [](const Expr& e) {
    if (const Call* hidden = as_marker(e, kHidden)) return hidden->args[0];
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
