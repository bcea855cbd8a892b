// NVRTC 13.0 follows integer arithmetic back along every path, so a chain in which each value is
// used twice, as in a hash, takes it twice as long with each step.
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int64_t kMostPaths = 1 << 16;

int64_t paths_from(const Expr& e, const std::map<std::string, int64_t>& named) {
  if (const auto* var = e.as<Variable>())
    return named.count(var->name) > 0 ? named.at(var->name) : 1;
  if (e.as<Load>() != nullptr) return 1;
  int64_t paths = 0;
  for (const Expr& operand : operands_of(e)) paths += paths_from(operand, named);
  return paths;
}

}  // namespace

Stmt hide_deep_values(const Stmt& s) {
  std::map<std::string, int64_t> named;
  std::set<std::string> deep;
  for_each<LetStmt>(s, [&](const LetStmt* let) {
    const Type type = let->value.type();
    if (type.is_float() || type.bits() < 32) return;
    const int64_t paths = paths_from(let->value, named);
    if (paths > kMostPaths) deep.insert(let->name);
    named[let->name] = paths > kMostPaths ? 1 : paths;
  });
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* let = statement.as<LetStmt>();
    if (let == nullptr || deep.count(let->name) == 0) return Stmt();
    const Type type = let->value.type().element_of();
    const Expr value = hidden(bits_as(Halide::Int(type.bits()), let->value));
    return LetStmt::make(let->name, bits_as(type, value), let->body);
  });
}

}  // namespace heddle::lower
