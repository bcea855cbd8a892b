#include "dsl/codegen/print_kernel.h"

#include "dsl/codegen/print_expr.h"

#include "dsl/ir/steps.h"

namespace heddle::codegen {

using namespace lower;

namespace {

class KernelPrinter {
 public:
  explicit KernelPrinter(const Kernel& kernel)
      : kernel_(kernel), lines_(names_), exprs_(kernel, names_, lines_) {}

  std::string print(const std::string& symbol, bool waits) {
    lines_.add(
        cat("// ", host_text(kernel_.blocks), " blocks",
            kernel_.cluster_blocks > 1 ? cat(" in clusters of ", kernel_.cluster_blocks) : "", "; ",
            kernel_.block.text()));
    lines_.add(cat("HEDDLE_KERNEL(", kernel_.block.threads(),
                   kernel_.min_blocks > 0 ? cat(", ", kernel_.min_blocks) : "", ") void ", symbol,
                   kernel_.parameters.empty() ? "() {" : "("));
    lines_.indent(2);
    for (const KernelParameter& parameter : kernel_.parameters) print_parameter(parameter);
    lines_.indent(-1);
    if (waits) lines_.add("wait_for_earlier_kernels();");
    for (const LocalArray& array : kernel_.shared) {
      const std::string type = type_text(array.type);
      const std::string& name = names_[array.name];
      lines_.add(cat(type, "* const ", name, " = shared_at<", type, ">(",
                     exprs_.print(array.offset), ");  // ", host_text(array.size), " elements"));
    }
    for (const LocalArray& array : kernel_.registers)
      lines_.add(cat("Vec<", type_text(array.type), ", ", host_text(array.size), "> ",
                     names_[array.name], "{};"));
    lines_.indent(-1);
    print_body(kernel_.body);
    lines_.add("}");
    return lines_.text();
  }

 private:
  void print_parameter(const KernelParameter& parameter) {
    std::string type = type_text(parameter.type);
    if (parameter.is_buffer)
      type = cat(parameter.is_written ? "" : "const ", type, "* __restrict__");
    const std::string value = parameter.value.as<Variable>() != nullptr
                                  ? ""
                                  : cat(" /* ", host_text(parameter.value), " */");
    lines_.add(cat(type, " ", names_[parameter.name], value,
                   &parameter == &kernel_.parameters.back() ? ") {" : ","));
  }

  void print_body(const Stmt& body) {
    lines_.indent(1);
    for (const Step& step : Steps(body).list) {
      if (step.is_let()) {
        const std::string value = exprs_.print(step.value);
        lines_.add_let(names_.of_let(step.name, step.value), step.value.type(), value);
      } else {
        print_statement(step.statement);
      }
    }
    lines_.indent(-1);
  }

  void print_statement(const Stmt& s) {
    if (const auto* store = s.as<Store>()) {
      lines_.add(exprs_.print(*store) + ";");
    } else if (const auto* loop = s.as<For>()) {
      const std::string& i = names_[loop->name];
      lines_.add(
          cat("for (int ", i, " = 0; ", i, " < ", exprs_.operand(loop->extent), "; ++", i, ") {"));
      print_body(loop->body);
      lines_.add("}");
    } else if (const auto* branch = s.as<IfThenElse>()) {
      lines_.add(cat("if (", exprs_.print(branch->condition), ") {"));
      print_body(branch->then_case);
      if (branch->else_case.defined()) {
        lines_.add("} else {");
        print_body(branch->else_case);
      }
      lines_.add("}");
    } else {
      lines_.add(exprs_.print(*s.as<Evaluate>()) + ";");
    }
  }

  const Kernel& kernel_;
  Identifiers names_;
  Lines lines_;
  ExprPrinter exprs_;
};

}  // namespace

std::string print_kernel(const Kernel& kernel, const std::string& symbol, bool waits) {
  return KernelPrinter(kernel).print(symbol, waits);
}

}  // namespace heddle::codegen
