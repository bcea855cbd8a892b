#include "dsl/ir/printer.h"

#include <sstream>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/messages.h"
#include "dsl/ir/steps.h"

namespace heddle::ir {
namespace {

std::string type_text(Type type) {
  if (type.is_handle()) return "handle";
  return type_name(type.element_of()) + (type.is_vector() ? cat("x", type.lanes()) : "");
}

class Printer {
 public:
  explicit Printer(const Hints& hints) : hints_(hints) {}

  void print(const Stmt& s, const std::string& indent) {
    for (const Step& step : Steps(s).list) {
      if (step.is_let()) {
        const std::string value = text(step.value);
        out << indent << "let " << name(step.name) << ": " << type_text(step.value.type()) << " = "
            << value << "\n";
      } else {
        print_statement(step.statement, indent);
      }
    }
  }

  std::ostringstream out;

 private:
  void print_statement(const Stmt& s, const std::string& indent) {
    const std::string inner = indent + "  ";
    if (const auto* store = s.as<Store>()) {
      out << indent << access(*store) << " = " << text(store->value) << "\n";
    } else if (const auto* evaluate = s.as<Evaluate>()) {
      out << indent << text(evaluate->value) << "\n";
    } else if (const auto* loop = s.as<For>()) {
      out << indent << "for " << name(loop->name) << " in " << text(loop->extent);
      if (!is_const_zero(loop->min)) out << " from " << text(loop->min);
      if (loop->for_type != ForType::Serial) out << " [" << loop->for_type << "]";
      out << ":\n";
      print(loop->body, inner);
    } else if (const auto* branch = s.as<IfThenElse>()) {
      out << indent << "if " << text(branch->condition) << ":\n";
      print(branch->then_case, inner);
      if (!branch->else_case.defined()) return;
      out << indent << "else:\n";
      print(branch->else_case, inner);
    } else if (const auto* array = s.as<Allocate>()) {
      out << indent << "allocate " << name(array->name) << ": " << type_text(array->type) << "["
          << list(array->extents) << "]\n";
      print(array->body, indent);
    } else if (const auto* stage = s.as<ProducerConsumer>()) {
      if (stage->is_producer) out << indent << "produce " << hint_of(stage->name) << ":\n";
      print(stage->body, stage->is_producer ? inner : indent);
    } else if (s.as<Free>() == nullptr) {
      out << indent << s;
    }
  }

  const std::string& name(const std::string& full) {
    std::string& shown = names_[full];
    if (!shown.empty()) return shown;
    const std::string stem = hints_.count(full) > 0 ? hints_.at(full) : hint_of(full);
    shown = stem;
    while (!uses_.try_emplace(shown, 1).second) shown = cat(stem, "'", ++uses_[stem]);
    return shown;
  }

  template <typename Access>
  std::string access(const Access& op) {
    std::string all = name(op.name) + "[";
    all += text(op.index);
    if (op.alignment.modulus > 1 && op.alignment.remainder == 0 && op.index.type().is_vector())
      all += cat(" aligned ", op.alignment.modulus);
    return all + (is_const_one(op.predicate) ? "" : " if " + text(op.predicate)) + "]";
  }

  std::string list(const std::vector<Expr>& all) {
    return join(all, ", ", [&](const Expr& e) { return text(e); });
  }

  std::string call(const Call* op) {
    std::vector<Expr> v = operands_of(op);
    const std::optional<Intrinsic> intrinsic = intrinsic_of(op);
    if (!intrinsic) {
      // Halide lists the coordinates of a read from the last axis back.
      const bool reads = op->call_type == Call::Halide || op->call_type == Call::Image;
      if (reads) std::reverse(v.begin(), v.end());
      const std::string function = reads ? name(op->name) : op->name;
      return cat(function, "(", list(v), ")");
    }
    std::string head = name_of(*intrinsic);
    if (intrinsic >= Intrinsic::fold && intrinsic <= Intrinsic::fold_state) {
      head += cat("[", folds_.try_emplace(number_of(op), folds_.size()).first->second, "]");
    } else if (attribute_count(op) > 0) {
      head += cat("[", list(attributes_of(op)), "]");
    }
    return cat(head, "(", list(v), ")");
  }

  std::string operand(const Expr& e, const Expr& parent) {
    const bool is_tight =
        e.as<Mul>() != nullptr && (parent.as<Add>() != nullptr || parent.as<Sub>() != nullptr);
    return infix_of(e) == nullptr || is_tight ? text(e) : cat("(", text(e), ")");
  }

  std::string text(const Expr& e) {
    const std::vector<Expr> v = operands_of(e);
    if (const Expr opposite = e.as<Add>() != nullptr ? negated_constant(v[1]) : Expr();
        opposite.defined())
      return text(Sub::make(v[0], opposite));
    if (const char* infix = infix_of(e)) {
      const std::string left = operand(v[0], e);
      return cat(left, infix, operand(v[1], e));
    }
    const Type type = e.type();
    switch (e.node_type()) {
      case IRNodeType::IntImm:
        return type == i32 ? cat(e) : cat(type_text(type), "(", e.as<IntImm>()->value, ")");
      case IRNodeType::UIntImm:
        if (type.is_bool()) return is_const_one(e) ? "true" : "false";
        return cat(type_text(type), "(", e.as<UIntImm>()->value, ")");
      case IRNodeType::FloatImm: return cat(type_text(type), "(", e.as<FloatImm>()->value, ")");
      case IRNodeType::Variable: return name(e.as<Variable>()->name);
      case IRNodeType::Cast: return cat(type_text(type), "(", list(v), ")");
      case IRNodeType::Reinterpret: return cat("bits_as[", type_text(type), "](", list(v), ")");
      case IRNodeType::Min: return cat("min(", list(v), ")");
      case IRNodeType::Max: return cat("max(", list(v), ")");
      case IRNodeType::Not: return "not " + operand(v[0], e);
      case IRNodeType::Select: return cat("select(", list(v), ")");
      case IRNodeType::Ramp: return cat("ramp[", type.lanes(), "](", list(v), ")");
      case IRNodeType::Broadcast: return cat("splat[", type.lanes(), "](", list(v), ")");
      case IRNodeType::Load: return access(*e.as<Load>());
      case IRNodeType::Call: return call(e.as<Call>());
      case IRNodeType::Let: {
        const std::string value = text(v[0]);
        const std::string variable = name(e.as<Let>()->name);
        return cat("(let ", variable, " = ", value, " in ", text(v[1]), ")");
      }
      default: return v.empty() ? cat(e) : cat(e.node_type(), "(", list(v), ")");
    }
  }

  const Hints& hints_;
  std::map<std::string, std::string> names_;
  std::map<std::string, int> uses_;
  std::map<int64_t, size_t> folds_;
};

}  // namespace

std::string text_of(const Stmt& s, const Hints& hints, const std::string& indent) {
  Printer printer(hints);
  printer.print(s, indent);
  return printer.out.str();
}

}  // namespace heddle::ir
