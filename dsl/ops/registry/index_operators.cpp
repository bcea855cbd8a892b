#include <heddle/math.h>
#include <heddle/ops.h>

#include "dsl/ops/registry/families.h"
#include "dsl/ops/registry/stored_grouping.h"

namespace heddle::registry {
namespace {

using Tensors = std::vector<Tensor>;

Expr alpha_option(const Options& options, Type type, Applied& applied) {
  if (!options.has("alpha")) return 1;
  const std::string& text = options.text("alpha");
  const Type wide = type.bits() == 64 ? type : type.is_float() ? Type(f32) : Type(i32);
  if (!is_identifier(text) || text == "inf" || text == "nan")
    return constant(wide, options.real("alpha", 1));
  Scalar alpha(text, wide);
  applied.scalars.emplace_back(alpha);
  return alpha;
}

Sum sum_option(const Options& options) {
  return static_cast<Sum>(options.choice("sum", {"deterministic", "fp32_atomic", "bf16_atomic"}));
}

Applied define_index_add(const Tensors& in, const Options& options) {
  Applied applied;
  const Tensor out =
      index_add(in[0], options.integer("dim"), in[1], in[2],
                alpha_option(options, in[0].type(), applied), sum_option(options), grouping_in(in));
  applied.outputs = {out_or_in_place(in[0], out, options)};
  return applied;
}

Applied define_scatter(const Tensors& in, const Options& options) {
  const Tensor out = scatter(in[0], options.integer("dim"), in[1], in[2], grouping_in(in));
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Applied define_scatter_add(const Tensors& in, const Options& options) {
  const Tensor out = scatter_add(in[0], options.integer("dim"), in[1], in[2], sum_option(options),
                                 grouping_in(in));
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Applied define_scatter_reduce(const Tensors& in, const Options& options) {
  options.text("reduce");  // it has no default
  const auto reduce =
      static_cast<Reduce>(options.choice("reduce", {"sum", "prod", "mean", "amax", "amin"}));
  const Tensor out = scatter_reduce(in[0], options.integer("dim"), in[1], in[2], reduce,
                                    options.flag("include_self", true), grouping_in(in));
  return {{}, {out_or_in_place(in[0], out, options)}};
}

Applied define_group_index_add(const Tensors& in, const Options& options) {
  const char* name = "group_index_add";
  const Tensor &x = in[0], &index = in[1];
  const int dim = options.integer("dim"), rank = std::max(x.rank(), 1);
  if (dim < -rank || dim >= rank)
    refuse_value(name, ": dim ", dim, " is out of range for rank ", x.rank());
  if (index.rank() > 1 || (index.type() != i32 && index.type() != i64)) {
    refuse_value(name, ": index must be i32 or i64 of rank 0 or 1, not ", type_name(index.type()),
                 " of rank ", index.rank());
  }
  return storing(group_by(name, index, x.rank() > 0 ? x.size(dim) : 1));
}

Applied define_group_scatter(const Tensors& in, const Options& options) {
  return storing(group_scatter("group_scatter", in[0], options.integer("dim"), in[1]));
}

template <Tensor (*kSelect)(const Tensor&, int, const Tensor&)>
Applied define_selection(const Tensors& in, const Options& options) {
  return {{}, {{"out", kSelect(in[0], options.integer("dim"), in[1])}}};
}

}  // namespace

Entries index_operators() {
  const Option dim{"dim", "the axis that index names positions on"};
  const Option sum{"sum", "deterministic (default), fp32_atomic or bf16_atomic"};
  const std::vector<std::string> three{"x", "index", "source"};
  return {
      {"index_select",
       "Takes the slices of an axis that index lists.",
       {"x", "index"},
       {dim},
       define_selection<index_select>,
       kOnlyMovesData},
      {"gather",
       "Takes each element from the position on an axis that index gives for it.",
       {"x", "index"},
       {dim},
       define_selection<gather>,
       kOnlyMovesData},
      taking_a_grouping(
          {"index_add",
           "Adds each slice of source to the slice of x that index names.",
           three,
           {dim, {"alpha", "multiplies source (default 1); may be a name"}, sum, in_place_option()},
           define_index_add}),
      taking_a_grouping(
          {"scatter",
           "Writes each element of source at the position that index gives; the last one wins.",
           three,
           {dim, in_place_option()},
           define_scatter,
           kOnlyMovesData}),
      taking_a_grouping({"scatter_add",
                         "Adds each element of source at the position that index gives.",
                         three,
                         {dim, sum, in_place_option()},
                         define_scatter_add}),
      taking_a_grouping({"scatter_reduce",
                         "Reduces the elements of source that index sends to the same position.",
                         three,
                         {dim,
                          {"reduce", "sum, prod, mean, amax or amin"},
                          {"include_self", "whether x takes part (default true)"},
                          in_place_option()},
                         define_scatter_reduce}),
      {"group_index_add",
       "Sorts an index once, for later calls of index_add.",
       {"x", "index"},
       {dim},
       define_group_index_add,
       kOnlyMovesData},
      {"group_scatter",
       "Sorts an index once, for later calls of scatter, scatter_add and scatter_reduce.",
       {"x", "index"},
       {dim},
       define_group_scatter,
       kOnlyMovesData},
  };
}

}  // namespace heddle::registry
