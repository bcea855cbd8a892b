// Halide drops from a mask what the branches and loops around it imply, and later lifts the load
// out of them if it is the same in each iteration. There it may read outside its tensor. So each
// such value goes back under the branches that hold all its uses, and under a test that its loop
// runs at all.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/halide/seam.h"

namespace heddle::lower {
namespace {

// Applies the rule to each side of the outermost branches.
class EachSide : public IRMutator {
 public:
  explicit EachSide(StmtRule rule) : rule_(std::move(rule)) {}

  using IRMutator::mutate;
  Expr mutate(const Expr& e) override { return e; }

 private:
  using IRMutator::visit;

  Stmt visit(const IfThenElse* op) override {
    return IfThenElse::make(op->condition, rule_(op->then_case),
                            op->else_case.defined() ? rule_(op->else_case) : Stmt());
  }

  StmtRule rule_;
};

Stmt defined_where_used(const LetStmt* let, const Stmt& s) {
  if (!uses(s, let->name)) return s;
  if (uses(EachSide([](const Stmt&) { return Evaluate::make(0); }).mutate(s), let->name))
    return LetStmt::make(let->name, let->value, s);
  return EachSide([&](const Stmt& side) { return defined_where_used(let, side); }).mutate(s);
}

// The lets that Halide may have lifted, and that load, check the data or use a let that does.
std::set<std::string> lets_to_sink(const Stmt& s, const Signature& signature) {
  std::set<std::string> names, safe_anywhere{kFaultFlag};
  for (const auto& [name, read] : signature.scalar_reads) {
    for_each<Call>(read, [&](const Call* load) { safe_anywhere.insert(text_of(load)); });
  }
  const auto is_masked = [&](const Call* call) {
    return intrinsic_of(call) == Intrinsic::load ? safe_anywhere.count(text_of(call)) == 0
                                                 : intrinsic_of(call) == Intrinsic::report_unless;
  };
  for_each<LetStmt>(s, [&](const LetStmt* let) {
    const Expr& value = let->value;
    if (!is_pure(value) || contains<Load>(value, [](const Load*) { return true; })) return;
    if (contains<Call>(value, is_masked) ||
        contains<Variable>(value, [&](const Variable* var) { return names.count(var->name) > 0; }))
      names.insert(let->name);
  });
  return names;
}

Expr runs(const For* loop) {
  return GT::make(loop->extent, 0);
}

}  // namespace

Stmt sink_loads(const Stmt& s, const Signature& signature,
                const std::function<bool(const For*)>& is_in_grid) {
  const std::set<std::string> names = lets_to_sink(s, signature);
  const Stmt tested = rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    const bool may_be_empty = loop != nullptr && !is_const(loop->extent) && !is_in_grid(loop);
    return may_be_empty ? IfThenElse::make(runs(loop), statement) : Stmt();
  });
  const Stmt sunk = rewrite_statements(tested, [&](const Stmt& statement) {
    const auto* let = statement.as<LetStmt>();
    return let != nullptr && names.count(let->name) > 0 ? defined_where_used(let, let->body)
                                                        : Stmt();
  });
  return rewrite_statements(sunk, [](const Stmt& statement) {
    const auto* branch = statement.as<IfThenElse>();
    const auto* loop = branch != nullptr ? branch->then_case.as<For>() : nullptr;
    const bool took_nothing =
        loop != nullptr && !branch->else_case.defined() && equal(branch->condition, runs(loop));
    return took_nothing ? branch->then_case : Stmt();
  });
}

}  // namespace heddle::lower
