#include <heddle/math.h>
#include <heddle/ops.h>

#include <algorithm>

#include "dsl/ops/registry/families.h"

namespace heddle::registry {
namespace {

// An integer, or a name, which becomes a scalar of the module.
Expr integer_or_scalar(const std::string& text, const char* option, int least, Applied& applied) {
  if (!is_identifier(text)) return static_cast<int>(parse_integer(text, option, least, INT32_MAX));
  Scalar amount(text, i32);
  const auto is_it = [&](const Argument& scalar) { return scalar.name == text; };
  if (std::none_of(applied.scalars.begin(), applied.scalars.end(), is_it))
    applied.scalars.emplace_back(amount);
  return amount;
}

std::vector<Expr> pads_option(const Options& options, Applied& applied) {
  std::vector<Expr> pads;
  for (const std::string& item : list_items(options.text("pads"))) {
    pads.push_back(integer_or_scalar(item, "pads", -INT32_MAX, applied));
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

Applied define_pad(const std::vector<Tensor>& in, const Options& options) {
  Applied applied;
  const std::vector<Expr> pads = pads_option(options, applied);
  const PadMode mode = mode_option(options);
  applied.outputs = {{"out", mode == PadMode::constant
                                 ? pad(in[0], pads, value_option(options, in[0].type()))
                                 : pad(in[0], pads, mode, options.real("value", 0))}};
  return applied;
}

Applied define_pad_backward(const std::vector<Tensor>& in, const Options& options) {
  Applied applied;
  applied.outputs = {
      {"out", pad_backward(in[0], pads_option(options, applied), mode_option(options))}};
  return applied;
}

Applied define_cumsum(const std::vector<Tensor>& in, const Options& options) {
  return {{}, {{"out", cumsum(in[0], options.integer("dim"))}}};
}

Applied define_masked_fill(const std::vector<Tensor>& in, const Options& options) {
  return {{}, {{"out", masked_fill(in[0], in[1], value_option(options, in[0].type()))}}};
}

Applied define_masked_scatter(const std::vector<Tensor>& in, const Options& options) {
  const Tensor out = masked_scatter(in[0], in[1], in[2]);
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Applied define_masked_select(const std::vector<Tensor>& in, const Options& options) {
  Applied applied;
  const Expr capacity = options.has("capacity")
                            ? integer_or_scalar(options.text("capacity"), "capacity", 0, applied)
                            : Expr();
  const Selection selection = masked_select(in[0], in[1], capacity);
  applied.outputs = {{"out", selection.values}, selection.count};
  return applied;
}

Applied define_masked_scatter_backward(const std::vector<Tensor>& in, const Options& options) {
  Applied applied;
  const Expr size = integer_or_scalar(options.text("source_size"), "source_size", 0, applied);
  const MaskedScatterGradients gradients = masked_scatter_backward(in[0], in[1], size);
  applied.outputs = {gradients.grad_x, gradients.grad_source};
  return applied;
}

}  // namespace

Entries pad_and_mask_operators() {
  const Option pads{"pads", "before,after pairs, last axis first; a name is given at run time"};
  const Option mode{"mode", "constant (default), replicate, reflect or circular"};
  return {
      {"pad",
       "Adds elements at the edges of the last axes, or crops them.",
       {"x"},
       {pads, mode, {"value", "what constant mode fills in (default 0)"}},
       define_pad,
       kOnlyMovesData},
      {"pad_backward",
       "The gradient of pad: each element sums the gradients of its copies.",
       {"grad"},
       {pads, mode},
       define_pad_backward},
      {"cumsum",
       "The running sums along an axis.",
       {"x"},
       {{"dim", "the axis to sum along"}},
       define_cumsum},
      {"masked_fill",
       "Puts one value where the mask is true.",
       {"x", "mask"},
       {{"value", "what the true places take (default 0)"}},
       define_masked_fill,
       kOnlyMovesData},
      {"masked_scatter",
       "Puts the elements of source, in order, where the mask is true.",
       {"x", "mask", "source"},
       {in_place_option()},
       define_masked_scatter,
       kOnlyMovesData},
      {"masked_select",
       "Packs the elements where the mask is true into a list.",
       {"x", "mask"},
       {{"capacity", "the size of out (default: every element); may be a name"}},
       define_masked_select,
       kOnlyMovesData},
      {"masked_scatter_backward",
       "The gradients of masked_scatter, for x and for source.",
       {"grad", "mask"},
       {{"source_size", "the size of grad_source; may be a name"}},
       define_masked_scatter_backward,
       kOnlyMovesData},
  };
}

}  // namespace heddle::registry
