// The expressions of a node.
#pragma once

#include <heddle/scan.h>

#include "dsl/graph/reads.h"

namespace heddle::graph {

/// Sets the node's body and the tensors that it reads. Pure Halide Funcs in it are inlined.
void set_body(Node& node, const Expr& body);
/// The body, and the parts of a reducer that read tensors.
std::vector<Expr> evaluated_in(const Node& node);

/// `e`, an expression of the node's axes, at other coordinates.
Expr at_index(const Node& node, const Expr& e, const Index& index);
/// The same definition, reading `to` wherever it read `from`.
std::shared_ptr<Node> with_reads_of(const Node& node, const Tensor& from, const Tensor& to);
/// Whether `e` changes with the coordinate `axis`.
bool depends_on(const Expr& e, const Halide::Var& axis);
bool same_expr(const Expr& a, const Expr& b);

/// The types of the values of its body, as they are stored.
std::vector<Type> body_types(const Node& node);

/// The state of the node's term, or tuple of terms, and of no terms.
Reducer::State term_state(const Node& node, const Expr& term);
Reducer::State identity_state(const Node& node);
/// The number of a reduction's terms, if it is a constant small enough to write them all out.
std::optional<int> few_terms(const Node& node);
/// The node's element as one expression of its spatial axes: a map, or a reduction of few terms.
/// It is a tuple if there are several outputs.
Expr element_of(const Node& node);
/// A placement's entries as one expression, which has the type of the first one's value.
Expr pack_entries(const std::vector<Placed>& entries);
std::vector<Placed> unpack_entries(const Expr& body);

}  // namespace heddle::graph
