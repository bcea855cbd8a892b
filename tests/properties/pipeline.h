// A graph of operators, with the same graph as plain loops and as C++ text.
#pragma once

#include "tests/properties/case.h"
#include "tests/properties/recipe.h"

namespace heddle::test::pipelines {

using Node = Named<Tensor>;

/// The size of an axis, and its value in a call.
struct Extent : Named<Expr> {
  Extent(const Named<Expr>& size, std::function<int64_t(const Case&)> in)
      : Named<Expr>(size), in(std::move(in)) {}

  std::function<int64_t(const Case&)> in;
};
using Extents = std::vector<Extent>;

Extent fixed_extent(int size);
Extents extents_of(const Node& x);
bool have_one_shape(const Tensor& a, const Tensor& b);
bool have_one_shape_and_type(const Tensor& a, const Tensor& b);

/// How a stage reads its operands.
enum class Kind {
  pointwise,  // at its own coordinates
  gather,     // anywhere
  stored,     // at its own coordinates, in a kernel of its own
  reduction,
  scan,
  sort,
  fold,
  placement,  // it is a copy of its first operand, with some elements changed
  atomic,     // a placement that adds atomically
  update,     // a placement that must be built in place, and that no other stage reads
};

struct Operation {
  Node result;
  Kind kind;
  std::vector<Node> operands;  // those that hold data, rather than indices or masks
  std::string part;            // of the recipe
  /// If it is known, the only axes along which it reads at other coordinates than its own.
  std::optional<std::vector<int>> moves_along = {};
};

class Pipeline {
 public:
  using Reference = std::function<Exact(const Case&)>;
  using Draw = std::function<Exact(const Case&, Dice&, const Sizes&)>;

  /// What follows belongs to this part of the recipe.
  void start_part(const std::string& part);

  /// A constant up to `most` or, if sizes are symbolic, more often a Size.
  Extent random_extent(Dice& dice, int most);
  Extent symbolic_extent(int most);
  Extent symbolic_extent(const std::function<int(Dice&)>& draw);
  /// A Size whose value follows from the data so far.
  Extent dependent_extent(const std::function<int64_t(const Case&)>& value);
  Named<Scalar> scalar(Type type);

  /// A placeholder in a random layout.
  Node input(Dice& dice, const Extents& shape, Type type, const Draw& draw);
  Node data_input(Dice& dice, const Extents& shape, Type type);
  Node mask_input(Dice& dice, const Extents& shape);
  /// Of integers from `least` up to, but not including, `end`.
  Node index_input(Dice& dice, const Extents& shape, const Extent& end, int least = 0);
  /// A placeholder that is already in the listing.
  void add_input(const Node& input, const Reference& reference);

  template <typename Evaluate>
  Node add(Kind kind, const std::vector<Node>& operands, const Written<Evaluate>& definition,
           const Reference& reference) {
    Node result = listing.declare(definition);
    add_operation({result, kind, operands, next_part()}, reference);
    return result;
  }

  /// The same for a stage that reads at its own coordinates on all axes but these.
  template <typename Evaluate>
  Node add_along(const std::vector<int>& axes, Kind kind, const std::vector<Node>& operands,
                 const Written<Evaluate>& definition, const Reference& reference) {
    Node result = add(kind, operands, definition, reference);
    operations.back().moves_along = axes;
    return result;
  }

  /// `result` reports a fault in the data of the calls for which this holds.
  void add_fault(const Node& result, const std::function<bool(const Case&)>& occurs);

  /// Throws Unsuitable if it drew sizes or values that the graph cannot take.
  Case draw_case(Recipe& recipe, int number) const;

  /// The operation that gives `tensor`, or null for an input.
  const Operation* source_of(const Tensor& tensor) const;
  /// The part of the recipe for an input or a result.
  const std::string& part_of(const Node& tensor) const;

  Listing listing;
  bool has_symbolic_sizes = false;
  std::vector<Node> inputs;
  std::vector<Named<Scalar>> scalars;
  std::vector<Operation> operations;

 private:
  struct Variable {
    std::string code, part;
    std::function<Exact(const Case&, Dice&)> evaluate;
  };

  std::string next_part() const { return cat(part_, ".", variables_.size() - part_start_); }
  void add_variable(const std::string& code, std::function<Exact(const Case&, Dice&)> evaluate);
  void add_operation(const Operation& operation, const Reference& reference);

  std::vector<Variable> variables_;
  std::vector<std::pair<Node, std::function<bool(const Case&)>>> faults_;
  std::string part_;
  size_t part_start_ = 0;
};

}  // namespace heddle::test::pipelines
