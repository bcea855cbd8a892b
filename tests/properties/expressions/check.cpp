#include "tests/properties/expressions/check.h"

#include <cstring>

#include "dsl/module/compile.h"
#include "runtime/text.h"
#include "schedules/schedule_state.h"
#include "tests/properties/expressions/interpreter.h"
#include "tests/support/arrays.h"
#include "tests/support/targets.h"

namespace heddle::test::expressions {
namespace {

using Form = Node::Form;

halide_type_t type_of(const Kind& kind) {
  if (kind.is_float())
    return {kind == kBf16 || kind == kF8e4m3 ? halide_type_bfloat : halide_type_float,
            static_cast<uint8_t>(kind.bits)};
  return {kind.is_signed() ? halide_type_int : halide_type_uint, static_cast<uint8_t>(kind.bits)};
}

Expr literal(const Kind& kind, Number value) {
  using Halide::Internal::make_const;
  if (kind.is_float()) return make_const(type_of(kind), static_cast<double>(value));
  if (kind.is_signed()) return make_const(type_of(kind), static_cast<int64_t>(value));
  return make_const(type_of(kind), static_cast<uint64_t>(value));
}

class Definitions {
 public:
  explicit Definitions(const Batch& batch) : batch_(batch) {
    const auto size = [&](const char* name, int value) {
      return batch.is_symbolic ? Expr(Size(name)) : Expr(value);
    };
    rows_ = batch.has_rows ? size("rows", batch.calls[0].rows) : 1;
    n_ = size("n", batch.calls[0].n);
    m_ = size("m", batch.calls[0].m);
    shape_ = batch.has_rows ? Shape{rows_, n_} : Shape{n_};
    for (const auto& [name, input] : inputs_of(batch)) {
      if (input.role == Input::Role::scalar) {
        arguments.emplace_back(Scalar(name, type_of(input.kind)));
      } else {
        const Shape shape = input.role == Input::Role::table ? Shape{m_} : shape_;
        arguments.emplace_back(placeholder(name, shape, type_of(input.kind)));
      }
      inputs_.emplace(name, arguments.back());
    }
    if (batch.is_limited) shape_.back() = min(n_, *inputs_.at(kLimit).scalar);
    for (const Tree& node : nodes_of(batch.outputs)) {
      if (node->is_stage()) stages_.emplace(node, stage(*node));
    }
    for (const Output& trees : batch.outputs)
      arguments.emplace_back(outputs.emplace_back(output(trees)));
  }

  std::vector<Argument> arguments;
  std::vector<Tensor> outputs;

 private:
  Tensor stage(const Node& node) const {
    const std::string name = cat("stage", stages_.size());
    const auto element = [&](const Index& index) { return write(node.operands[0], index); };
    return node.form == Form::stored_stage ? materialize(name, shape_, element)
                                           : compute(name, shape_, element);
  }

  Tensor output(const Output& trees) const {
    const std::string name = cat("out", outputs.size());
    if (trees.size() == 1)
      return compute(name, shape_, [&](const Index& index) { return write(trees[0], index); });
    const int count = static_cast<int>(trees.size());
    Shape shape = shape_;
    shape.insert(shape.begin(), count);
    return compute(name, shape, [&](const Index& whole) {
      const Index index(whole.begin() + 1, whole.end());
      Expr chosen = write(trees.back(), index);
      for (int which = count - 2; which >= 0; --which)
        chosen = select(whole[0] == which, write(trees[which], index), chosen);
      return chosen;
    });
  }

  Expr write(const Tree& tree, const Index& index) const {
    switch (tree->form) {
      case Form::load: return (*inputs_.at(tree->name).input)(index);
      case Form::scalar: return *inputs_.at(tree->name).scalar;
      case Form::size: return tree->name == "n" ? n_ : rows_;
      case Form::coordinate:
        return tree->name == "j" ? index.back() : batch_.has_rows ? index[0] : 0;
      case Form::literal: return literal(tree->kind, tree->value);
      case Form::constant: return constant(type_of(tree->kind), static_cast<double>(tree->value));
      case Form::operation: break;
      default: return stages_.at(tree)(index);
    }
    std::vector<Expr> operands;
    for (const Tree& operand : tree->operands) operands.push_back(write(operand, index));
    operands.resize(3);
    const auto table =
        tree->op->reads_table() ? inputs_.at(table_name(tree->kind)).input : std::nullopt;
    const Number k = tree->value;
    const Expr result = tree->op->spelling.write(
        {operands[0], operands[1], operands[2], type_of(tree->kind), table, m_, index.back(),
         static_cast<double>(k), static_cast<float>(rounded(kF32, k)),
         static_cast<int32_t>(saturated(kI32, k)), static_cast<int64_t>(saturated(kI64, k)),
         static_cast<uint64_t>(saturated(kU64, k))});
    if (result.type() != type_of(tree->kind))
      throw std::logic_error(cat(tree->op->spelling.text, " has the type ", result.type()));
    return result;
  }

  const Batch& batch_;
  Expr rows_, n_, m_;
  Shape shape_;
  std::map<std::string, Argument> inputs_;
  std::map<Tree, Tensor> stages_;
};

Module build_batch(const Batch& batch, const Target& target) {
  const Definitions definitions(batch);
  // Variants that no call takes would cost most of the time.
  const Variants variants =
      batch.strides == Batch::Strides::dense ? Variants::for_dense_tensors : Variants::all;
  return compile(complete(default_schedule(definitions.outputs)).graphs, definitions.arguments,
                 target, variants);
}

Value argument(const Batch& batch, const Call& call, const Input& input,
               const std::vector<Number>& values) {
  if (input.role == Input::Role::scalar) {
    if (input.kind.is_float()) return static_cast<double>(values[0]);
    return to_bits(input.kind, values[0]);
  }
  const Sizes data_shape = batch.has_rows ? Sizes{call.rows, call.n} : Sizes{call.n};
  Array array(type_of(input.kind), input.role == Input::Role::table ? Sizes{call.m} : data_shape);
  for (int64_t at = 0; at < array.count(); ++at) {
    const uint64_t bits = to_bits(input.kind, values[at % values.size()]);
    std::memcpy(array.address(at), &bits, array.type().bytes());
  }
  switch (batch.strides) {
    case Batch::Strides::misaligned: return misaligned(array);
    case Batch::Strides::with_gaps: return with_gaps(array);
    case Batch::Strides::backwards: return backwards(array);
    default: return array;
  }
}

std::optional<Failure> compare(const Batch& batch, Failure::Place place, const Array& array) {
  const Call& call = batch.calls[place.call];
  const int columns = batch.columns(call);
  const Output& trees = batch.outputs[place.output];
  for (int at = 0; at < static_cast<int>(trees.size()) * call.rows * columns; ++at) {
    place.j = at % columns;
    place.i = at / columns % call.rows;
    place.tree = at / columns / call.rows;
    const Node& root = *trees[place.tree];
    uint64_t bits = 0;
    std::memcpy(&bits, array.address(at), array.type().bytes());
    // A bool must be stored as 0 or 1.
    const Number got = from_bits(root.kind.is_bool() ? kU8 : root.kind, bits);
    if (allows(root, call, place.i, place.j, got)) continue;
    const Number want = *interpret(root, call, place.i, place.j);
    return Failure{Failure::Symptom::wrong,
                   cat("element ", at, " of out", place.output, " is ", number_text(root.kind, got),
                       ", not ", number_text(root.kind, want)),
                   place};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Failure> check(const Batch& batch, const Target& target) {
  try {
    const bool is_gpu = target.kind == Target::Kind::cuda;
    const Module module = build_batch(batch, is_gpu ? Target::sim(target.arch) : target);
    const std::map<std::string, Input> inputs = inputs_of(batch);
    Failure::Place place;
    for (const Call& call : batch.calls) {
      std::vector<Value> arguments;
      for (const auto& [name, input] : inputs)
        arguments.push_back(argument(batch, call, input, call.values.at(name)));
      place.output = 0;
      const Module taken =
          is_gpu ? variant_on_gpu(module, with_outputs(module, arguments)) : module;
      for (const Array& array : taken.run(arguments)) {
        if (auto failure = compare(batch, place, array)) return failure;
        ++place.output;
      }
      ++place.call;
    }
    return std::nullopt;
  } catch (const Halide::Error& error) {
    return Failure{Failure::Symptom::refused, error.what()};
  } catch (const std::exception& error) {
    return Failure{Failure::Symptom::refused, error.what()};
  }
}

}  // namespace heddle::test::expressions
