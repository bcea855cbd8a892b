#include <algorithm>

#include "cli/operator_families.h"

namespace heddle::cli {
namespace {

// An integer, or a name, which becomes a scalar of the module.
Expr integer_or_scalar(const std::string& text, const char* option, int least, Instance& instance) {
  if (!is_identifier(text)) return static_cast<int>(parse_integer(text, option, least, INT32_MAX));
  Scalar amount(text, i32);
  const auto is_it = [&](const Argument& scalar) { return scalar.name == text; };
  if (std::none_of(instance.scalars.begin(), instance.scalars.end(), is_it))
    instance.scalars.emplace_back(amount);
  return amount;
}

std::vector<Expr> pads_option(const Options& options, Instance& instance) {
  std::vector<Expr> pads;
  for (const std::string& item : list_items(options.text("pads"))) {
    pads.push_back(integer_or_scalar(item, "pads", -INT32_MAX, instance));
  }
  return pads;
}

PadMode mode_option(const Options& options) {
  return static_cast<PadMode>(
      options.choice("mode", {"constant", "replicate", "reflect", "circular"}));
}

// The option `value` as an element. An integer is read as one, since a double cannot hold them all.
Expr value_option(const Options& options, Type type) {
  if (!options.has("value")) return constant(type, 0);
  if (type.is_bool()) return constant(type, options.flag("value", false) ? 1 : 0);
  const std::string& text = options.text("value");
  if (type.is_float() || text.find_first_not_of("+-0123456789") != std::string::npos) {
    return constant(type, options.real("value", 0));
  }
  const int64_t most = INT64_MAX >> (64 - std::min(type.bits() + (type.is_uint() ? 1 : 0), 64));
  return Halide::cast(type,
                      Expr(parse_integer(text, "value", type.is_uint() ? 0 : -most - 1, most)));
}

Instance define_pad(const std::vector<Tensor>& in, const Options& options) {
  Instance instance;
  const std::vector<Expr> pads = pads_option(options, instance);
  const PadMode mode = mode_option(options);
  instance.outputs = {{"out", mode == PadMode::constant
                                  ? pad(in[0], pads, value_option(options, in[0].type()))
                                  : pad(in[0], pads, mode, options.real("value", 0))}};
  return instance;
}

Instance define_pad_backward(const std::vector<Tensor>& in, const Options& options) {
  Instance instance;
  instance.outputs = {
      {"out", pad_backward(in[0], pads_option(options, instance), mode_option(options))}};
  return instance;
}

Instance define_cumsum(const std::vector<Tensor>& in, const Options& options) {
  return {{}, {{"out", cumsum(in[0], options.integer("dim"))}}};
}

Instance define_masked_fill(const std::vector<Tensor>& in, const Options& options) {
  return {{}, {{"out", masked_fill(in[0], in[1], value_option(options, in[0].type()))}}};
}

Instance define_masked_scatter(const std::vector<Tensor>& in, const Options& options) {
  const Tensor out = masked_scatter(in[0], in[1], in[2]);
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Instance define_masked_select(const std::vector<Tensor>& in, const Options& options) {
  Instance instance;
  const Expr capacity = options.has("capacity")
                            ? integer_or_scalar(options.text("capacity"), "capacity", 0, instance)
                            : Expr();
  const Selection selection = masked_select(in[0], in[1], capacity);
  instance.outputs = {{"out", selection.values}, selection.count};
  return instance;
}

Instance define_masked_scatter_backward(const std::vector<Tensor>& in, const Options& options) {
  Instance instance;
  const Expr size = integer_or_scalar(options.text("source_size"), "source_size", 0, instance);
  const MaskedScatterGradients gradients = masked_scatter_backward(in[0], in[1], size);
  instance.outputs = {gradients.grad_x, gradients.grad_source};
  return instance;
}

}  // namespace

std::vector<Operator> pad_and_mask_operators() {
  const Operator::Option pads{"pads",
                              "before,after pairs, last axis first; a name is given at run time"};
  const Operator::Option mode{"mode", "constant (default), replicate, reflect or circular"};
  return {
      {"pad",
       {"x"},
       {pads, mode, {"value", "what constant mode fills in (default 0)"}},
       true,
       define_pad},
      {"pad_backward", {"grad"}, {pads, mode}, false, define_pad_backward},
      {"cumsum", {"x"}, {{"dim", "the axis to sum along"}}, false, define_cumsum},
      {"masked_fill",
       {"x", "mask"},
       {{"value", "what the true places take (default 0)"}},
       true,
       define_masked_fill},
      {"masked_scatter", {"x", "mask", "source"}, {in_place_option()}, true, define_masked_scatter},
      {"masked_select",
       {"x", "mask"},
       {{"capacity", "the size of out (default: every element); may be a name"}},
       true,
       define_masked_select},
      {"masked_scatter_backward",
       {"grad", "mask"},
       {{"source_size", "the size of grad_source; may be a name"}},
       true,
       define_masked_scatter_backward},
  };
}

}  // namespace heddle::cli
