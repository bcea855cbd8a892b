#include "cli/operator_families.h"

namespace heddle::cli {
namespace {

using Tensors = std::vector<Tensor>;

Expr alpha_option(const Options& options, Type type, Instance& instance) {
  if (!options.has("alpha")) return 1;
  const std::string& text = options.text("alpha");
  const Type wide = type.bits() == 64 ? type : type.is_float() ? Type(f32) : Type(i32);
  if (!is_identifier(text) || text == "inf" || text == "nan")
    return constant(wide, options.real("alpha", 1));
  Scalar alpha(text, wide);
  instance.scalars.emplace_back(alpha);
  return alpha;
}

Sum sum_option(const Options& options) {
  return static_cast<Sum>(options.choice("sum", {"deterministic", "fp32_atomic", "bf16_atomic"}));
}

Instance define_index_add(const Tensors& in, const Options& options) {
  Instance instance;
  const Tensor out = index_add(in[0], options.integer("dim"), in[1], in[2],
                               alpha_option(options, in[0].type(), instance), sum_option(options));
  instance.outputs = {out_or_in_place(in[0], out, options)};
  return instance;
}

Instance define_scatter(const Tensors& in, const Options& options) {
  return {{},
          {out_or_in_place(in[0], scatter(in[0], options.integer("dim"), in[1], in[2]), options)}};
}

Instance define_scatter_add(const Tensors& in, const Options& options) {
  const Tensor out = scatter_add(in[0], options.integer("dim"), in[1], in[2], sum_option(options));
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Instance define_scatter_reduce(const Tensors& in, const Options& options) {
  options.text("reduce");  // it has no default
  const auto reduce =
      static_cast<Reduce>(options.choice("reduce", {"sum", "prod", "mean", "amax", "amin"}));
  const Tensor out = scatter_reduce(in[0], options.integer("dim"), in[1], in[2], reduce,
                                    options.flag("include_self", true));
  return {{}, {out_or_in_place(in[0], out, options)}};
}

template <Tensor (*kSelect)(const Tensor&, int, const Tensor&)>
Instance define_selection(const Tensors& in, const Options& options) {
  return {{}, {{"out", kSelect(in[0], options.integer("dim"), in[1])}}};
}

}  // namespace

std::vector<Operator> index_operators() {
  const Operator::Option dim{"dim", "the axis that index names positions on"};
  const Operator::Option sum{"sum", "deterministic (default), fp32_atomic or bf16_atomic"};
  const std::vector<std::string> three{"x", "index", "source"};
  return {
      {"index_select", {"x", "index"}, {dim}, true, define_selection<index_select>},
      {"gather", {"x", "index"}, {dim}, true, define_selection<gather>},
      {"index_add",
       three,
       {dim, {"alpha", "multiplies source (default 1); may be a name"}, sum, in_place_option()},
       false,
       define_index_add},
      {"scatter", three, {dim, in_place_option()}, true, define_scatter},
      {"scatter_add", three, {dim, sum, in_place_option()}, false, define_scatter_add},
      {"scatter_reduce",
       three,
       {dim,
        {"reduce", "sum, prod, mean, amax or amin"},
        {"include_self", "whether x takes part (default true)"},
        in_place_option()},
       false,
       define_scatter_reduce},
  };
}

}  // namespace heddle::cli
