// Halide's bounds write out every let that has no variable in it, and the values of a stage of one
// element have none. A chain of shared values would then double with each step.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/halide/seam.h"

namespace heddle::lower {
namespace {

constexpr int64_t kMostParts = 256;

using Sizes = std::map<std::string, int64_t>;

int64_t parts_in(const Expr& e, const Sizes& of_lets) {
  if (const auto* var = e.as<Variable>()) return of_lets.at(var->name);
  int64_t parts = 1;
  for (const Expr& operand : operands_of(e)) parts += parts_in(operand, of_lets);
  return parts;
}

}  // namespace

Expr anchor_chains(const Expr& e) {
  static const Halide::Param<int> anchor("anchor#");
  Sizes written_out;
  std::set<std::string> too_long;
  for (const Let* let = e.as<Let>(); let != nullptr; let = let->body.as<Let>()) {
    const auto stays = [&](const Variable* var) { return written_out.count(var->name) == 0; };
    if (contains<Variable>(let->value, stays)) continue;
    const int64_t parts = parts_in(let->value, written_out);
    if (parts > kMostParts) {
      too_long.insert(let->name);
    } else {
      written_out[let->name] = parts;
    }
  }
  if (too_long.empty()) return e;
  return rewrite(e, [&](const Expr& part) {
    const auto* let = part.as<Let>();
    if (let == nullptr || too_long.count(let->name) == 0) return Expr();
    const Expr anchored = call_to(Intrinsic::opaque, let->value.type(), {let->value, anchor});
    return Let::make(let->name, anchored, let->body);
  });
}

}  // namespace heddle::lower
