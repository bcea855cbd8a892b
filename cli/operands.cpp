#include "cli/operands.h"

#include <algorithm>

namespace heddle::cli {
namespace {

std::vector<Tensor> given_placeholders(const Entry& op, const Request& request) {
  std::vector<Tensor> given;
  for (const std::string& text : request.placeholders) {
    const Tensor tensor = registry::parse_placeholder(text, "--arg " + text);
    if (std::count(op.tensors.begin(), op.tensors.end(), tensor.name()) == 0)
      refuse_value(op.name, " has no tensor ", tensor.name(), "; it has ", join(op.tensors, ", "));
    if (registry::find_named(given, tensor.name()))
      refuse_value(op.name, " needs one --arg for ", tensor.name(), ", not two");
    given.push_back(tensor);
  }
  return given;
}

void check_dtype(const Entry& op, const Options& options, const std::string& name,
                 const StoredArray& given, const StoredArray& first) {
  const bool is_data = name != "mask" && name != "index";
  if (given.is_opaque() && (!op.only_moves_data || !is_data || options.real("value", 0) != 0))
    refuse_value(name, " has dtype ", given.dtype,
                 ", which Heddle can only move, or fill with the value 0");
  if (given.dtype != first.dtype && given.array.type() == first.array.type() && is_data)
    refuse_value(name, " has dtype ", given.dtype, ", but ", op.tensors[0], " has ", first.dtype);
}

}  // namespace

Operands::Operands(const Entry& op, const Request& request, const std::string& path) {
  const TensorFile file(path);
  const Options options(request.options);
  const std::vector<Tensor> declared = given_placeholders(op, request);
  for (const std::string& name : op.tensors) {
    if (!op.needs(name) && !file.has(name)) continue;
    const std::optional<Tensor> own = registry::find_named(declared, name);
    const StoredArray& given = stored.emplace_back(file.get(name, own && own->type() == u8));
    check_dtype(op, options, name, given, stored[0]);
    const Shape shape(given.array.shape().begin(), given.array.shape().end());
    placeholders.push_back(own.value_or(placeholder(name, shape, given.array.type())));
    inputs.emplace_back(given.array);
  }
  tunable = heddle::tunable(op, options);
  const registry::Applied applied = op.apply(placeholders, options);
  for (const Argument& argument : applied.scalars) {
    const Type type = argument.scalar.value().type();
    const auto own = applied.values.find(argument.name);
    if (own == applied.values.end() && !options.has(argument.name))
      refuse_value("'", argument.name, "' is not ", type.is_float() ? "a number" : "an integer",
                   "; only compile takes names");
    inputs.push_back(
        scalar_value(type, argument.name,
                     own != applied.values.end() ? own->second : options.text(argument.name)));
  }
}

std::vector<Tensor> declared_placeholders(const Entry& op, const Request& request) {
  const std::vector<Tensor> given = given_placeholders(op, request);
  std::vector<Tensor> in_order;
  for (const std::string& name : op.tensors) {
    if (const auto tensor = registry::find_named(given, name)) {
      in_order.push_back(*tensor);
    } else if (op.needs(name)) {
      refuse_value(op.name, " needs one --arg for ", name, ", such as '", name, "=bf16[n,64]'");
    }
  }
  return in_order;
}

Knobs knobs_of(const std::vector<std::string>& pairs) {
  const Options given(pairs);
  return {given.all().begin(), given.all().end()};
}

Value scalar_value(Type type, const std::string& name, const std::string& text) {
  return type.is_float() ? Value(registry::parse_real(text, name))
                         : Value(registry::parse_integer(text, name));
}

}  // namespace heddle::cli
