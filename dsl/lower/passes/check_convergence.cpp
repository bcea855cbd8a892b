// Each value has a grain: the length of the aligned runs of threads that are sure to agree on it.
// A collective over runs of some width is safe if that divides the grain of every condition and
// loop bound around it.
#include <numeric>

#include "dsl/ir/intrinsics.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int64_t kWholeGrid = 0;  // which every width divides

class CheckConvergence : public IRVisitor {
 public:
  explicit CheckConvergence(const Kernel& kernel) : k_(kernel) {}

 private:
  using IRVisitor::visit;

  int64_t grain_of(const Expr& e) const { return lower::grain_of(e, k_, grains_); }

  void visit(const LetStmt* op) override {
    grains_[op->name] = grain_of(op->value);
    IRVisitor::visit(op);
  }

  void visit(const For* op) override {
    const ScopedValue<int64_t> inside(grain_, std::gcd(grain_, grain_of(op->extent)));
    IRVisitor::visit(op);
  }

  void visit(const IfThenElse* op) override {
    const ScopedValue<int64_t> inside(grain_, std::gcd(grain_, grain_of(op->condition)));
    IRVisitor::visit(op);
  }

  void visit(const Call* op) override {
    IRVisitor::visit(op);
    if (!is_collective(op)) return;
    const int64_t width = std::min<int64_t>(width_of(op), k_.block.threads());
    if (grain_ % width == 0) return;
    k_.refuse(
        nullptr,
        cat("a ", intrinsic_of(op) == Intrinsic::sync ? "barrier" : "shuffle",
            " is under divergence: all ", width,
            " of its threads must reach it, but a condition or loop bound around it differs "
            "between them"),
        "give the loops around it bounds that these threads share, and put tails in the values");
  }

  const Kernel& k_;
  std::map<std::string, int64_t> grains_;
  int64_t grain_ = kWholeGrid;
};

}  // namespace

int64_t grain_of(const Expr& e, const Kernel& k, const std::map<std::string, int64_t>& of_lets) {
  int64_t grain = kWholeGrid;
  replace(e, [&](const Expr& node) {
    const auto* run = node.as<Div>();
    if (run != nullptr && equal(run->a, variable(kThreadIndex))) {
      grain = std::gcd(grain, constant_value(run->b).value_or(1));
      return node;
    }
    if (const auto* var = node.as<Variable>()) {
      const auto known = of_lets.find(var->name);
      if (known != of_lets.end()) grain = std::gcd(grain, known->second);
      if (var->name == kThreadIndex) grain = 1;
    }
    const auto* load = node.as<Load>();
    if (load != nullptr && Kernel::find(k.registers, load->name) != nullptr) grain = 1;
    return Expr();
  });
  return grain;
}

void check_convergence(const Stmt& s, const Kernel& k) {
  CheckConvergence check(k);
  s.accept(&check);
}

}  // namespace heddle::lower
