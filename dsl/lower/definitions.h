// The parts of defining a tensor that look inside Halide's IR.
#pragma once

#include <heddle/scan.h>

#include "dsl/tensor_node.h"

namespace heddle::lower {

/// A name that no other Func or ImageParam has.
std::string fresh_id(const std::string& name);

Expr read_of(const TensorNode& node, const Index& index);

/// A read of a tensor, taken apart.
struct Read {
  std::string id;
  Index index;
};
std::optional<Read> as_read(const Expr& e);
std::vector<Read> reads_in(const Expr& e);

/// Sets the node's body and the tensors that it reads. Pure Halide Funcs in it are inlined.
void set_body(TensorNode& node, const Expr& body);
/// `e`, an expression of the node's axes, at other coordinates.
Expr at_index(const TensorNode& node, const Expr& e, const Index& index);
/// The same definition, reading `to` wherever it read `from`.
std::shared_ptr<TensorNode> with_reads_of(const TensorNode& node, const Tensor& from,
                                          const Tensor& to);
/// Whether `e` changes with the coordinate `axis`.
bool depends_on(const Expr& e, const Halide::Var& axis);
bool same_expr(const Expr& a, const Expr& b);

/// The state of the node's term, and of no terms.
Reducer::State term_state(const TensorNode& node, const Expr& term);
Reducer::State identity_state(const TensorNode& node);
/// Combines neighbours first, as a balanced tree.
Reducer::State combine_all(const Reducer& reducer, std::vector<Reducer::State> states);
/// The number of a reduction's terms, if it is a constant small enough to write them all out.
std::optional<int> few_terms(const TensorNode& node);
/// The node's element as one expression of its spatial axes: a map, or a reduction of few terms.
Expr element_of(const TensorNode& node);
/// The type of the reducer's result, after checking that its parts fit together.
Type checked_result_type(const TensorNode& node);

/// Gives the node a Func with the same meaning, for Halide's own use.
void define_func(TensorNode& node);

/// The types, ranks and names of the ImageParams that a pipeline reads.
std::vector<Halide::Parameter> images_in(const Halide::Func& pipeline);

/// A placement's entries as one expression, which has the type of the first one's value.
Expr pack_entries(const std::vector<Placed>& entries);
std::vector<Placed> unpack_entries(const Expr& body);

/// The expression of check_data: `args` are the condition and three details.
Expr make_check(const std::string& message, const std::vector<Expr>& args);

/// Turns a select into the form whose other side is not evaluated.
Expr make_lazy(const Expr& selection);
/// A call to a function of the device prelude that has no side effects.
Expr pure_call(Type type, const std::string& name, const std::vector<Expr>& args);

}  // namespace heddle::lower
