// What a Tensor is inside.
#pragma once

#include <heddle/reduce.h>
#include <heddle/tensor.h>

#include <algorithm>
#include <optional>

#include "dsl/checks.h"

namespace heddle {

/// How the lanes of a warp can work out a `map` together, instead of each reading what it needs.
struct LaneExchange {
  int axis = 0;
  Expr operand;  // the lane's own value
  Expr source;   // the lane whose value it takes; undefined for a ballot
};

/// The axes [first, end) that a scan runs through, in row-major order.
struct ScannedAxes {
  int first = 0, end = 0;
  bool is_exclusive = false;
};

struct TensorNode : std::enable_shared_from_this<TensorNode> {
  enum class Kind {
    input,
    map,
    reduction,
    scan,
    placement,
    companion,  // a further tensor that the placement which it reads stores to
    sort,       // the u64 entries that it reads, in the stable order of their high words
    hand_written,
  };

  Kind kind = Kind::map;
  std::string name;
  std::string id;  // the name of its Func or ImageParam, by which expressions read it
  Type type;
  Shape shape;
  Layout layout;  // never abbreviated
  std::vector<Requirement> requirements;

  Shape domain;                   // what its loops run over: `shape`, then the reduced axes
  std::vector<Halide::Var> axes;  // one for each axis of the domain
  Expr body;                      // the element, or the term
  std::optional<Reducer> reducer;
  std::optional<LaneExchange> exchange;
  std::vector<Tensor> reads;
  ScannedAxes scanned;
  std::string total_of;          // the id of the scan whose terms a reduction has
  bool is_materialized = false;  // a map that starts at the root, not inlined
  Expr key_count;                // of a sort
  int ignored_bits = 0;          // the lowest of its keys, which `key_count` leaves out too

  std::optional<Tensor> background;     // what is stored before a placement's entries
  std::optional<Tensor> base;           // the tensor that `background` copies, unless in place
  std::vector<std::string> companions;  // the ids that take a placement's entries after its first
  std::vector<Tensor> companion_bases;
  bool adds_atomically = false;

  Halide::Func func;
  Halide::ImageParam image;

  Halide::Func pipeline;            // hand-written
  std::vector<std::string> images;  // the names by which it knows `reads`

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_hand_written() const { return pipeline.defined(); }
  /// The axes of the domain that are not reduced.
  int element_axes() const {
    return kind == Kind::reduction ? rank() : static_cast<int>(domain.size());
  }
  Index coordinates() const { return {axes.begin(), axes.end()}; }
  /// Which of a placement's entries goes to the tensor with this id.
  size_t entry_for(const std::string& target) const {
    return target == id
               ? 0
               : std::find(companions.begin(), companions.end(), target) - companions.begin() + 1;
  }
};

/// Halide's exceptions are no std::exception, and show as an empty message in a notebook.
template <typename Body>
auto rethrowing_halide_errors(const std::string& subject, const Body& body) {
  try {
    return body();
  } catch (const Halide::Error& error) {
    std::string message = error.what();
    message.erase(message.find_last_not_of(" \n") + 1);
    refuse(subject, ": ", message);
  }
}

/// Builds a node in two steps: `start_node` checks the header, and the caller fills in the rest.
std::shared_ptr<TensorNode> start_node(TensorNode::Kind kind, const std::string& name,
                                       const Shape& shape, const Shape& domain,
                                       const Layout& layout,
                                       const std::vector<Requirement>& requirements = {});
/// Sets the body, and the tensors that it reads.
void define_body(TensorNode& node, const IndexFunction<Expr>& body);
/// Defines the node's Func unless it has one, and lets expressions read the tensor.
Tensor finish_node(std::shared_ptr<TensorNode> node);

/// The live tensor with this id.
std::optional<Tensor> find_tensor(const std::string& id);

inline bool is_half(Type type) {
  return type.is_float() && type.bits() == 16;
}
DLDataType dl_type(Type type);
Type halide_type(DLDataType dtype);

}  // namespace heddle
