#include "dsl/codegen/print_kernel.h"

#include "dsl/codegen/print_expr.h"

#include "dsl/lower/steps.h"

namespace heddle::codegen {

using namespace lower;

namespace {

class KernelPrinter {
 public:
  explicit KernelPrinter(const Kernel& kernel) : kernel_(kernel), exprs_(kernel, names_) {}

  std::string print(const std::string& symbol, bool waits) {
    out_ << "// " << host_text(kernel_.blocks) << " blocks; " << kernel_.block.text() << "\n";
    out_ << "HEDDLE_KERNEL(" << kernel_.block.threads();
    if (kernel_.min_blocks > 0) out_ << ", " << kernel_.min_blocks;
    out_ << ") void " << symbol << "(";
    for (const KernelParameter& parameter : kernel_.parameters) print_parameter(parameter);
    out_ << ") {\n";
    if (waits) out_ << "  wait_for_earlier_kernels();\n";
    for (const LocalArray& array : kernel_.shared) {
      const std::string type = type_text(array.type);
      out_ << "  " << type << "* const " << names_[array.name] << " = shared_at<" << type << ">("
           << exprs_.print(array.offset) << ");  // " << host_text(array.size) << " elements\n";
    }
    for (const LocalArray& array : kernel_.registers) {
      out_ << "  Vec<" << type_text(array.type) << ", " << host_text(array.size) << "> "
           << names_[array.name] << "{};\n";
    }
    print_body(kernel_.body, "  ");
    out_ << "}\n";
    return out_.str();
  }

 private:
  void print_parameter(const KernelParameter& parameter) {
    out_ << (&parameter == kernel_.parameters.data() ? "\n    " : ",\n    ");
    if (parameter.is_buffer) {
      out_ << (parameter.is_written ? "" : "const ") << type_text(parameter.type)
           << "* __restrict__ ";
    } else {
      out_ << type_text(parameter.type) << " ";
    }
    out_ << names_[parameter.name];
    if (parameter.value.as<Variable>() == nullptr)
      out_ << " /* " << host_text(parameter.value) << " */";
  }

  void print_body(const Stmt& body, const std::string& indent) {
    for (const Step& step : Steps(body).list) {
      out_ << indent;
      if (step.is_let()) {
        const Type type = step.value.type();
        // A vector of bools may be a First.
        out_ << "const " << (type.is_bool() && type.is_vector() ? "auto" : type_text(type)) << " "
             << names_[step.name] << " = " << exprs_.print(step.value) << ";\n";
      } else {
        print_statement(step.statement, indent);
      }
    }
  }

  void print_statement(const Stmt& s, const std::string& indent) {
    if (const auto* store = s.as<Store>()) {
      out_ << exprs_.print(*store) << ";\n";
    } else if (const auto* loop = s.as<For>()) {
      const std::string& i = names_[loop->name];
      out_ << "for (int " << i << " = 0; " << i << " < (" << exprs_.print(loop->extent) << "); ++"
           << i << ") {\n";
      print_body(loop->body, indent + "  ");
      out_ << indent << "}\n";
    } else if (const auto* branch = s.as<IfThenElse>()) {
      out_ << "if (" << exprs_.print(branch->condition) << ") {\n";
      print_body(branch->then_case, indent + "  ");
      if (branch->else_case.defined()) {
        out_ << indent << "} else {\n";
        print_body(branch->else_case, indent + "  ");
      }
      out_ << indent << "}\n";
    } else {
      out_ << exprs_.print(s.as<Evaluate>()->value) << ";\n";
    }
  }

  const Kernel& kernel_;
  Identifiers names_;
  ExprPrinter exprs_;
  std::ostringstream out_;
};

}  // namespace

std::string print_kernel(const Kernel& kernel, const std::string& symbol, bool waits) {
  return KernelPrinter(kernel).print(symbol, waits);
}

}  // namespace heddle::codegen
