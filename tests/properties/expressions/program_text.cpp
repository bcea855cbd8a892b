#include "tests/properties/expressions/program_text.h"

#include <algorithm>
#include <cctype>

#include "runtime/text.h"

namespace heddle::test::expressions {
namespace {

using Form = Node::Form;

constexpr const char* kPreamble = R"(#include <heddle/heddle.h>
using namespace heddle;

template <typename T>
Array repeated(Type type, const Array::Sizes& shape, const std::vector<T>& values) {
  Array array(type, shape);
  for (int64_t at = 0; at < array.count(); ++at) {
    const T value = values[at % values.size()];
    if (type.is_float()) array.set(at, value);
    else std::memcpy(array.address(at), &value, type.bytes());
  }
  return array;
}

int main() {
)";

std::string cpp_type(const Kind& kind) {
  if (kind == kBf16) return "Halide::bfloat16_t";
  if (kind == kF16) return "Halide::float16_t";
  if (kind.is_float()) return kind == kF32 ? "float" : "double";
  return cat(kind.is_signed() ? "int" : "uint", kind.bits, "_t");
}

std::string literal_text(const Kind& kind, Number value) {
  const std::string number = number_text(kind, value);
  if (kind.is_bool()) return cat("cast(boolean, ", number, ")");
  return cat("Expr(",
             kind == kI32 && value > INT32_MIN ? number : cat(cpp_type(kind), "(", number, ")"),
             ")");
}

std::string with_words_replaced(const std::string& text,
                                const std::map<std::string, std::string>& replacements) {
  std::string result, word;
  for (const char letter : text + " ") {
    if (std::isalnum(letter) != 0 || letter == '_') {
      word += letter;
      continue;
    }
    result += (replacements.count(word) > 0 ? replacements.at(word) : word) + letter;
    word.clear();
  }
  result.pop_back();
  return result;
}

class Printer {
 public:
  explicit Printer(const Batch& batch)
      : batch_(batch),
        inputs_(inputs_of(batch)),
        rows_(batch.has_rows ? "rows, " : ""),
        index_(batch.has_rows ? "i, j" : "j") {}

  std::string definitions() {
    const Call& call = batch_.calls[0];
    std::string text = batch_.is_symbolic ? "  Size rows(\"rows\"), n(\"n\"), m(\"m\");\n"
                                          : cat("  Expr rows = ", call.rows, ", n = ", call.n,
                                                ", m = ", call.m, ";\n");
    for (const auto& [name, input] : inputs_) {
      text += input.role == Input::Role::scalar
                  ? cat("  Scalar ", name, "(\"", name, "\", ", input.kind.name, ");\n")
                  : cat("  Tensor ", name, " = placeholder(\"", name, "\", {",
                        input.role == Input::Role::table ? "m" : rows_ + "n", "}, ",
                        input.kind.name, ");\n");
    }
    for (const Tree& node : nodes_of(batch_.outputs)) {
      if (!node->is_stage()) continue;
      const std::string name = cat("stage", stages_.size());
      text += tensor(node->form == Form::stored_stage ? "materialize" : "compute", name,
                     node->operands);
      stages_[node] = name;
    }
    for (const Output& output : batch_.outputs)
      text += tensor("compute", outputs_.emplace_back(cat("out", outputs_.size())), output);
    return text;
  }

  std::string build(const Target& target) const {
    const std::string outputs = join(outputs_, ", ");
    const std::string inputs =
        join(inputs_, "", [](const auto& input) { return input.first + ", "; });
    const std::string where =
        target.kind == Target::Kind::cpu
            ? "cpu()"
            : cat(target.kind == Target::Kind::sim ? "sim(" : "cuda(", target.arch, ")");
    return cat("  Module module = build(default_schedule(std::vector{", outputs, "}), {", inputs,
               outputs, "}, Target::", where, ");\n");
  }

  std::string run(const Call& call) const {
    return cat("module.run({",
               join(inputs_, ",",
                    [&](const auto& input) {
                      return "\n      " + argument(call, input.second, call.values.at(input.first));
                    }),
               "})");
  }

 private:
  std::string tensor(const char* function, const std::string& name, const Output& trees) const {
    const bool is_several = trees.size() > 1;
    std::string body = is_several ? "select(" : "";
    for (size_t which = 0; which + 1 < trees.size(); ++which)
      body += cat("k == ", which, ", ", expression(trees[which]), ",\n        ");
    body += expression(trees.back()) + (is_several ? ")" : "");
    return cat("  Tensor ", name, " = ", function, "(\"", name, "\", {",
               is_several ? cat(trees.size(), ", ") : "", rows_,
               batch_.is_limited ? cat("min(n, ", kLimit, ")") : "n", "}, [&](",
               is_several ? "Expr k, " : "", batch_.has_rows ? "Expr i, " : "",
               "Expr j) {\n    return ", body, ";\n  });\n");
  }

  std::string expression(const Tree& tree) const {
    switch (tree->form) {
      case Form::load: return cat(tree->name, "(", index_, ")");
      case Form::scalar:
      case Form::size: return tree->name;
      case Form::coordinate: return tree->name == "j" || batch_.has_rows ? tree->name : "Expr(0)";
      case Form::literal: return literal_text(tree->kind, tree->value);
      case Form::constant:
        return cat("constant(", tree->kind.name, ", ", number_text(tree->kind, tree->value), ")");
      case Form::operation: return operation(*tree);
      default: return cat(stages_.at(tree), "(", index_, ")");
    }
  }

  std::string operation(const Node& node) const {
    std::map<std::string, std::string> words{{"type", node.kind.name}};
    if (const std::optional<Kind> kind = node.op->literal_kind())
      words[cat("k_", kind->name)] = cat(cpp_type(*kind), "(", number_text(*kind, node.value), ")");
    for (size_t which = 0; which < node.operands.size(); ++which) {
      const Tree& operand = node.operands[which];
      const bool is_infix = operand->op != nullptr && operand->op->spelling.text.back() != ')';
      words[{"abc"[which]}] = is_infix ? cat("(", expression(operand), ")") : expression(operand);
    }
    std::string text = node.op->spelling.text;
    for (const auto& [pointer, member] : {std::pair{"(*table)", ""}, {"table->", "."}}) {
      const size_t at = text.find(pointer);
      if (at != std::string::npos)
        text.replace(at, std::strlen(pointer), table_name(node.kind) + member);
    }
    return with_words_replaced(text, words);
  }

  std::string argument(const Call& call, const Input& input, std::vector<Number> values) const {
    const auto text = [&](Number value) { return number_text(input.kind, value); };
    if (input.role == Input::Role::scalar) return text(values[0]);
    const bool is_table = input.role == Input::Role::table;
    if (!is_table) values.resize(std::min<size_t>(values.size(), call.rows * call.n));
    const std::string shape =
        is_table ? cat(call.m) : cat(batch_.has_rows ? cat(call.rows, ", ") : "", call.n);
    std::string array =
        cat("repeated<",
            input.kind.is_float() ? "double"
            : input.kind == kU64  ? "uint64_t"
                                  : "int64_t",
            ">(", input.kind.name, ", {", shape, "}, {", join(values, ", ", text), "})");
    switch (batch_.strides) {
      case Batch::Strides::misaligned: return cat("test::misaligned(", array, ")");
      case Batch::Strides::with_gaps: return cat("test::with_gaps(", array, ")");
      case Batch::Strides::backwards: return cat("test::backwards(", array, ")");
      default: return array;
    }
  }

  const Batch& batch_;
  std::map<std::string, Input> inputs_;
  std::string rows_, index_;
  std::map<Tree, std::string> stages_;
  std::vector<std::string> outputs_;
};

}  // namespace

std::string program_text(const Finding& finding, const Target& target) {
  const auto& [batch, failure] = finding;
  Printer printer(batch);
  std::string text =
      batch.strides == Batch::Strides::dense ? "" : "#include \"tests/support/arrays.h\"\n";
  text += kPreamble + printer.definitions();
  text += printer.build(target);
  if (failure.symptom != Failure::Symptom::wrong) {
    for (const Call& call : batch.calls) text += cat("  ", printer.run(call), ";\n");
    return text + "}\n";
  }
  const auto& [which, output, tree, i, j] = failure.place;
  const Call& call = batch.calls[which];
  return cat(text, "  Arrays got = ", printer.run(call), ";\n  // ", failure.message,
             "\n  std::printf(\"%.17g\\n\", got[", output, "].get(",
             (tree * call.rows + i) * batch.columns(call) + j, "));\n}\n");
}

}  // namespace heddle::test::expressions
