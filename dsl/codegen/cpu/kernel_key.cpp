// Names are numbered across the process, so here each gets a number in the order of its first use.
#include "dsl/codegen/cpu/kernel_key.h"

#include <sstream>
#include <unordered_map>

namespace heddle::codegen {
namespace {

using namespace ir;

// A mutator, because only that has one function through which every node passes.
class Key : public IRMutator {
 public:
  explicit Key(const lower::CpuKernel& kernel) {
    for (const char* own : {lower::kTaskOnCpu, lower::kSpareOnCpu, lower::kZeroOnCpu}) name(own);
    for (const lower::KernelParameter& parameter : kernel.parameters) {
      name(parameter.name);
      type(parameter.is_buffer ? Halide::Handle() : parameter.type);
    }
    Key::mutate(kernel.body);
  }

  std::string text() const { return out_.str(); }

 private:
  void name(const std::string& text) {
    out_ << ' ' << names_.try_emplace(text, names_.size()).first->second;
  }
  void type(Type t) { out_ << ' ' << int{t.code()} << ':' << t.bits() << ':' << t.lanes(); }

  void label(const Call& call) {
    out_ << ' ' << call.name << ' ' << int{call.call_type};
    if (intrinsic_of(&call) < Intrinsic::fold || intrinsic_of(&call) > Intrinsic::fold_state) {
      for (const Expr& attribute : attributes_of(&call)) mutate(attribute);
    } else {
      name(cat("fold ", number_of(&call)));
    }
    for (const Expr& operand : operands_of(&call)) mutate(operand);
  }

  Expr mutate(const Expr& e) override {
    out_ << '(';
    if (e.defined()) {
      out_ << static_cast<int>(e.node_type());
      type(e.type());
      if (const auto* var = e.as<Variable>()) name(var->name);
      if (const auto* let = e.as<Let>()) name(let->name);
      if (const auto* load = e.as<Load>()) name(load->name);
      if (const auto* integer = e.as<IntImm>()) out_ << ' ' << integer->value;
      if (const auto* integer = e.as<UIntImm>()) out_ << ' ' << integer->value;
      if (const auto* real = e.as<FloatImm>()) out_ << ' ' << std::hexfloat << real->value;
      if (const auto* text = e.as<StringImm>()) out_ << ' ' << text->value.size() << text->value;
      if (const auto* reduce = e.as<VectorReduce>()) out_ << ' ' << int{reduce->op};
      if (const auto* shuffle = e.as<Shuffle>()) out_ << ' ' << join(shuffle->indices, ",");
      if (const auto* call = e.as<Call>()) {
        label(*call);
      } else {
        IRMutator::mutate(e);
      }
    }
    out_ << ')';
    return e;
  }

  Stmt mutate(const Stmt& s) override {
    out_ << '{';
    if (s.defined()) {
      out_ << static_cast<int>(s.node_type());
      if (const auto* let = s.as<LetStmt>()) name(let->name);
      if (const auto* loop = s.as<For>()) name(loop->name);
      if (const auto* store = s.as<Store>()) name(store->name);
      if (const auto* array = s.as<Allocate>()) {
        name(array->name);
        type(array->type);
      }
      IRMutator::mutate(s);
    }
    out_ << '}';
    return s;
  }

  std::ostringstream out_;
  std::unordered_map<std::string, size_t> names_;
};

}  // namespace

std::string key_of(const lower::CpuKernel& kernel) {
  return Key(kernel).text();
}

}  // namespace heddle::codegen
