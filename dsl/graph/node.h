// The graph: each node is one primitive, and computes one tensor or several from those it reads.
#pragma once

#include <heddle/argument.h>

#include <algorithm>
#include <optional>
#include <variant>

#include "dsl/graph/checks.h"
#include "dsl/graph/operator.h"
#include "dsl/graph/traced_reducer.h"
#include "dsl/ir/messages.h"
#include "dsl/ir/types.h"

namespace heddle::graph {

/// A placeholder.
struct Input {};

/// How the lanes of a warp can work out a Map together, instead of each reading what it needs.
struct LaneExchange {
  int axis = 0;
  Expr operand;  // the lane's own value
  Expr source;   // the lane whose value it takes; undefined for a ballot
};

/// Each element is the body, which is a tuple if there are several outputs.
struct Map {
  bool is_materialized = false;  // it starts at the root, not inlined
  std::optional<LaneExchange> exchange = {};
  /// On a GPU it has no kernel and no memory. Its one reader, a Sort or a BinSums, computes it.
  bool is_streamed = false;
};

/// Each element combines the body over the axes of the domain that follow its own.
struct Reduction {
  TracedReducer reducer;
  std::string total_of = {};  // the id of the scan whose terms it has
};

/// The axes [first, end) that a scan runs through, in row-major order.
struct ScannedAxes {
  int first = 0, end = 0;
  bool is_exclusive = false, is_reversed = false;
};

/// Each element combines the body up to its own place.
struct Scan {
  TracedReducer reducer;
  ScannedAxes axes;
};

/// Each point of the domain stores an entry to each output. The body holds the entries.
struct Placement {
  /// What an output holds where no entry names an element.
  struct Start {
    std::optional<Tensor> background;  // stored before the entries
    std::optional<Tensor> base;        // the tensor that `background` copies, unless in place
  };
  std::vector<Start> starts;
  bool adds_atomically = false;
};

/// Entries in the stable order of their keys. It reads a streamed Map of i32: the keys, where -1
/// drops an entry, and up to two words that an entry carries instead of its number.
struct Sort {
  enum Result {
    entries,  // u64: the key over the number or the first word
    starts,   // a Grouping's, if it has elements
    groups,   // a Grouping's count, if `are_few`
    second_words,
  };

  Expr key_count;
  Expr are_few;  // so few entries that one kernel sorts them
};

/// For each bin the sum of its terms: the digits and flags of an exact one, or one for integers. It
/// reads a streamed Map of bins and terms. It has no memory either: its one reader, a Placement
/// with an element for each bin, runs in the blocks that hold the sums.
struct BinSums {};

/// A pipeline that is written and scheduled in Halide.
struct HandWritten {
  Halide::Func pipeline;
  std::vector<std::string> images;  // the names by which it knows the node's `reads`
};

/// The body is a tuple of unsigned words. They are put in rising order along one axis, by the first
/// word and then the second. The outputs hold the first few places of each such row.
struct RowSort {
  int axis = 0;
  /// Only these bits of the first word need sorting: those after them rise along the axis already.
  int key_shift = 0, key_bits = 0;
  Values results;  // one for each output, of the variables `word`

  static Expr word(size_t which, Type type);
  Values results_of(const Values& words) const;
};

struct Output {
  std::string name;
  std::string id;  // no other has it; Halide knows the tensor by it
  Type type;
  Shape shape;
  Layout layout;  // never abbreviated
  std::vector<Requirement> requirements;
  /// Set once, by the operator that returns this tensor and before it does.
  mutable std::shared_ptr<const Operator> made_by = {};
  mutable bool is_unnamed = false;  // likewise; Heddle chose its name
};

struct Node : std::enable_shared_from_this<Node> {
  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(payload);
  }
  /// Null if it is of another kind.
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&payload);
  }

  /// Of its first output. Only the outputs of a Placement or a Sort may differ in shape.
  const std::string& name() const { return outputs[0].name; }
  const std::string& id() const { return outputs[0].id; }
  Type type() const { return outputs[0].type; }
  const Shape& shape() const { return outputs[0].shape; }
  const Layout& layout() const { return outputs[0].layout; }
  int rank() const { return static_cast<int>(shape().size()); }

  /// The axes of the domain that are not reduced.
  int element_axes() const { return is<Reduction>() ? rank() : static_cast<int>(domain.size()); }
  Index coordinates() const { return {axes.begin(), axes.end()}; }
  /// Null unless it is a Reduction or a Scan.
  const TracedReducer* reducer() const;
  const ScannedAxes& scanned() const { return std::get<Scan>(payload).axes; }
  bool is_streamed() const { return is<Map>() && as<Map>()->is_streamed; }
  bool adds_atomically() const { return is<Placement>() && as<Placement>()->adds_atomically; }

  std::vector<Output> outputs;
  Shape domain;                           // what its loops run over
  Shape written_domain;                   // the same, as it was given
  std::vector<Halide::Var> axes;          // one for each axis of the domain
  std::vector<Requirement> requirements;  // on the domain
  Expr body;  // of the axes; an Input, Sort, BinSums or HandWritten has none
  std::vector<Tensor> reads;
  std::variant<Input, Map, Reduction, Scan, Placement, Sort, HandWritten, RowSort, BinSums> payload;
};

inline const Output& output_of(const Tensor& tensor) {
  return tensor.node().outputs[tensor.output()];
}
inline const std::string& id_of(const Tensor& tensor) {
  return output_of(tensor).id;
}
/// Empty unless a Placement computes it.
Placement::Start start_of(const Tensor& tensor);

/// A name that no other Func or ImageParam has.
std::string fresh_id(const std::string& name);

/// Checks all of these. Its type is still to be set.
Output make_output(const std::string& name, const Shape& shape, const Layout& layout,
                   const std::vector<Requirement>& requirements = {});
/// A node is built in steps: this, then its body, then its payload, and last `tensor_of`.
std::shared_ptr<Node> start_node(Output first, const Shape& domain);
/// Sets the body and the tensors that it reads, and returns the types of its values.
std::vector<Type> define_body(Node& node, const IndexFunction<Values>& body);
/// Gives the node an output of each type, like its first in all else.
void define_outputs(Node& node, const std::vector<Type>& types);
/// Sets the payload of a Reduction or a Scan, and what follows from its reducer.
void define_combination(Node& node, decltype(Node::payload) payload);

/// An output of a finished node, which expressions can then read.
Tensor tensor_of(const std::shared_ptr<const Node>& node, size_t output = 0);
std::vector<Tensor> tensors_of(const std::shared_ptr<const Node>& node);

/// A function that gives one value, as one that gives a list of them. Refuses, in the name of
/// `subject`, one that does not take `axes` coordinates.
IndexFunction<Values> as_list(const IndexFunction<Expr>& function, size_t axes,
                              const std::string& subject);
/// A Map with an output for each value.
std::vector<Tensor> compute_all(Output first, const Shape& shape,
                                const IndexFunction<Values>& elements, const Map& payload = {});

/// A Reduction with an output for each result. `domain` is the shape of `first`.
std::vector<Tensor> reduce_all(Output first, Shape domain, const Shape& over,
                               const TupleReducer& reducer, const IndexFunction<Values>& terms);
Values elements_at(const std::vector<Tensor>& tensors, const Index& index);

/// Numbers the arguments that share a name which Heddle chose.
std::vector<Argument> with_distinct_names(std::vector<Argument> arguments);

}  // namespace heddle::graph
