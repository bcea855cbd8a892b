#include "dsl/ir/verifier.h"

#include <unordered_set>

#include "dsl/ir/sealed.h"

namespace heddle::ir {
namespace {

class Verifier : public IRGraphVisitor {
 public:
  Verifier(Forms forms, const std::function<bool(const std::string&)>& is_given)
      : forms_(forms), is_given_(is_given) {}

  std::string flaw;

 private:
  using IRGraphVisitor::visit;

  // A shared part is checked again in each statement, where other names may be in scope.
  void include(const Stmt& s) override {
    seen_.clear();
    s.accept(this);
  }

  void include(const Expr& e) override {
    if (seen_.insert(e.get()).second) e.accept(this);
  }

  template <typename... Parts>
  void expect(bool holds, const Parts&... otherwise) {
    if (!holds && flaw.empty()) flaw = cat(otherwise...);
  }

  template <typename... Parts>
  void forbid_in(Form form, bool is_there, const Parts&... what) {
    expect((forms_ & form) == 0 || !is_there, what..., " is still there");
  }

  void expect_buffer(const std::string& name) {
    expect(arrays_.contains(name) || is_given_(name), "the buffer ", name, " is not allocated");
  }

  void visit(const Variable* op) override {
    const Type* type = variables_.find(op->name);
    expect(type != nullptr || is_given_(op->name), op->name, " is not defined");
    if (type != nullptr)
      expect(*type == op->type, op->name, " is defined as ", *type, ", but used as ", op->type);
  }

  void visit(const Let* op) override {
    forbid_in(kFlat, true, "the let of ", op->name, " inside an expression");
    visit_let(op);
  }

  void visit(const LetStmt* op) override {
    expect((forms_ & kFlat) == 0 || defined_.insert(op->name).second, op->name,
           " is defined twice");
    visit_let(op);
  }

  template <typename Node>
  void visit_let(const Node* op) {
    include(op->value);
    const ScopedBinding<Type> binding(variables_, op->name, op->value.type());
    include(op->body);
  }

  void visit(const For* op) override {
    const ForType type = op->for_type;
    forbid_in(kCountedLoops, !is_const_zero(op->min), "the start of loop ", op->name);
    forbid_in(kCountedLoops,
              type != ForType::Serial && type != ForType::GPUBlock && !is_const(op->extent),
              "the varying extent of loop ", op->name);
    forbid_in(kOneThread, is_gpu(type), "the bound loop ", op->name);
    forbid_in(kUnrolled, type == ForType::Unrolled, "the unrolled loop ", op->name);
    forbid_in(kVectors, type == ForType::Vectorized, "the vector loop ", op->name);
    include(op->min);
    include(op->extent);
    const ScopedBinding<Type> binding(variables_, op->name, i32);
    const ScopedValue<bool> inside(is_in_vector_, is_in_vector_ || type == ForType::Vectorized);
    include(op->body);
  }

  void visit(const IfThenElse* op) override {
    forbid_in(kMasks, is_in_vector_, "a branch inside a vector loop");
    IRGraphVisitor::visit(op);
  }

  void visit(const Allocate* op) override {
    forbid_in(kOneThread, true, "the allocation of ", op->name);
    const ScopedBinding<> binding(arrays_, op->name);
    IRGraphVisitor::visit(op);
  }

  void visit(const Load* op) override {
    expect_buffer(op->name);
    IRGraphVisitor::visit(op);
  }

  void visit(const Store* op) override {
    expect_buffer(op->name);
    IRGraphVisitor::visit(op);
  }

  void visit(const Shuffle* op) override {
    forbid_in(kOpened, true, "a shuffle of Halide's");
    IRGraphVisitor::visit(op);
  }

  void visit(const Call* op) override {
    forbid_in(kMasks, op->is_intrinsic(Call::if_then_else), "an if_then_else");
    if (const std::optional<Intrinsic> which = intrinsic_of(op)) {
      const auto forbid = [&](Form form, bool is_it) {
        forbid_in(form, is_it, "a call to ", name_of(*which));
      };
      forbid(kAccesses,
             which == Intrinsic::load || which == Intrinsic::store || which <= Intrinsic::entries);
      forbid(kFoldLoops, which >= Intrinsic::fold && which <= Intrinsic::fold_done);
      forbid(kShuffles, which >= Intrinsic::all_reduce && which <= Intrinsic::other_result);
      forbid(kOpened, which >= Intrinsic::sealed_add && !may_overflow(opened(op)));
      for (const Expr& attribute : attributes_of(op))
        expect(is_const(attribute), "an attribute of ", name_of(*which), " is no constant");
    }
    IRGraphVisitor::visit(op);
  }

  Forms forms_;
  const std::function<bool(const std::string&)>& is_given_;
  Scope<Type> variables_;
  Scope<> arrays_;
  std::set<std::string> defined_;
  std::unordered_set<const IRNode*> seen_;
  bool is_in_vector_ = false;
};

}  // namespace

std::string find_flaw(const Stmt& s, Forms forms,
                      const std::function<bool(const std::string&)>& is_given) {
  Verifier verifier(forms, is_given);
  s.accept(&verifier);
  return verifier.flaw;
}

}  // namespace heddle::ir
