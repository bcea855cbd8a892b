// Each value has a grain: the length of the aligned runs of threads that are sure to agree on it.
// A collective over runs of some width is safe if that divides the grain of every condition and
// loop bound around it.
#include <numeric>

#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"

namespace heddle::lower {
namespace {

constexpr int64_t kWholeGrid = 0;  // which every width divides

class CheckConvergence : public IRVisitor {
 public:
  explicit CheckConvergence(const Kernel& kernel) : k_(kernel) { grains_[kThreadIndex] = 1; }

 private:
  using IRVisitor::visit;

  int64_t grain_of(const Expr& e) const {
    if (const auto* var = e.as<Variable>()) {
      const auto known = grains_.find(var->name);
      return known == grains_.end() ? kWholeGrid : known->second;
    }
    if (const auto* run = e.as<Div>(); run != nullptr && equal(run->a, variable(kThreadIndex))) {
      return constant_value(run->b).value_or(1);
    }
    const auto* load = e.as<Load>();
    if (load != nullptr && Kernel::find(k_.registers, load->name) != nullptr) return 1;
    int64_t grain = kWholeGrid;
    for (const Expr& operand : operands_of(e)) grain = std::gcd(grain, grain_of(operand));
    return grain;
  }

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
        cat("a ", as_marker(op, kSync) != nullptr ? "barrier" : "shuffle",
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

void check_convergence(const Stmt& s, const Kernel& k) {
  CheckConvergence check(k);
  s.accept(&check);
}

}  // namespace heddle::lower
