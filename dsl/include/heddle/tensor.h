// Tensors, and the ways to define one. Nothing here says how or where it is computed.
#pragma once

#include <heddle/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace heddle {

/// A size that is known only at run time, where it is read off an input's shape. Sizes with the
/// same name are the same size.
class Size : public Expr {
 public:
  explicit Size(const std::string& name);
};

/// A number that is passed with each call: bool, a 32- or 64-bit integer, f32 or f64.
class Scalar : public Expr {
 public:
  Scalar(const std::string& name, Type type);

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

namespace graph {
struct Node;
}

/// An immutable handle: copies are the same tensor. An expression that reads it keeps it alive.
class Tensor {
 public:
  Tensor(std::shared_ptr<const graph::Node> node, size_t output, Halide::Func func)
      : node_(std::move(node)), output_(output), func_(std::move(func)) {}

  const std::string& name() const;
  Type type() const;
  const Shape& shape() const;
  int rank() const;
  /// A negative axis counts from the end.
  Expr size(int axis) const;
  const Layout& layout() const;

  /// Reads an element. Reads that could fall outside the tensor are refused.
  Expr operator()(const Index& index) const;
  template <typename... Coordinates,
            typename = std::enable_if_t<(std::is_convertible_v<Coordinates, Expr> && ...)>>
  Expr operator()(const Coordinates&... coordinates) const {
    return (*this)(Index{Expr(coordinates)...});
  }

  /// The element, or `otherwise` if the index is outside the tensor. Coordinates may come from the
  /// data, and int64 ones are judged on all their bits.
  Expr read_or(const Index& index, const Expr& otherwise) const;

  /// The same values as a Halide Func. Its dimensions run the other way: the last axis is first.
  Halide::Func func() const { return func_; }

  /// The node that computes it, and which of that node's outputs it is.
  const graph::Node& node() const { return *node_; }
  size_t output() const { return output_; }
  bool operator==(const Tensor& other) const {
    return node_ == other.node_ && output_ == other.output_;
  }
  bool operator!=(const Tensor& other) const { return !(*this == other); }

 private:
  std::shared_ptr<const graph::Node> node_;
  size_t output_;
  Halide::Func func_;
};

/// A function of the coordinates, which takes either one Index or one Expr for each axis.
template <typename Result>
class IndexFunction {
 public:
  template <typename F, typename = std::enable_if_t<!std::is_same_v<F, IndexFunction>>>
  IndexFunction(F function) {
    if constexpr (std::is_invocable_v<F, const Index&>) {
      call_ = std::move(function);
    } else {
      spread(std::move(function), std::index_sequence<>());
    }
  }

  Result operator()(const Index& index) const { return call_(index); }
  /// How many coordinates it takes, or -1 for an Index.
  int arity() const { return arity_; }

 private:
  template <size_t>
  using Coordinate = const Expr&;

  template <typename F, size_t... I>
  void spread(F function, std::index_sequence<I...> /*axes*/) {
    if constexpr (std::is_invocable_v<F, Coordinate<I>...>) {
      arity_ = sizeof...(I);
      call_ = [function]([[maybe_unused]] const Index& index) { return function(index[I]...); };
    } else if constexpr (sizeof...(I) < 2 * HEDDLE_MAX_RANK) {
      spread(std::move(function), std::make_index_sequence<sizeof...(I) + 1>());
    } else {
      static_assert(sizeof(F) == 0, "the function must take one Index, or one Expr for each axis");
    }
  }

  std::function<Result(const Index&)> call_;
  int arity_ = -1;
};

/// An input. It runs fastest when dense in `layout`, but accepts any strides.
Tensor placeholder(const std::string& name, const Shape& shape, Type type,
                   const Layout& layout = {});

/// The tensor whose element at each index is `element` of that index.
Tensor compute(const std::string& name, const Shape& shape, const IndexFunction<Expr>& element,
               const Layout& layout = {}, const std::vector<Requirement>& requirements = {});

/// Like compute, but unless a schedule says otherwise it has a kernel of its own, which evaluates
/// each element once, and any check in it, before its readers run.
Tensor materialize(const std::string& name, const Shape& shape, const IndexFunction<Expr>& element);

/// Like Halide's select, but only the chosen side reads memory, so the other may be out of range.
Expr if_then_else(const Expr& condition, const Expr& then_value, const Expr& else_value);

}  // namespace heddle
