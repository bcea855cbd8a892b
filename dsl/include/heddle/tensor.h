// Tensors, and the ways to define one. Nothing here says how or where it is computed.
#pragma once

#include <heddle/literals.h>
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

  /// Each gives the same size with one more fact, which spares the default schedule size classes.
  /// A call that breaks a bound or the divisor is refused. A typical value affects only speed.
  Size between(int least, int most) const;
  Size multiple_of(int divisor) const;
  Size typically(int value) const;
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
  template <typename T>
  detail::IfWideLiteral<T> read_or(const Index& index, T otherwise) const {
    return read_or(index, Expr(detail::Written(otherwise).value));
  }

  /// The same values as a Halide Func. Its dimensions run the other way: the last axis is first.
  Halide::Func func() const { return func_; }

  /// The node that computes it, and which of that node's outputs it is.
  const graph::Node& node() const { return *node_; }
  size_t output() const { return output_; }
  /// Whether both are the same tensor. `eq` and `ne` compare elements.
  bool operator==(const Tensor& other) const {
    return node_ == other.node_ && output_ == other.output_;
  }
  bool operator!=(const Tensor& other) const { return !(*this == other); }

  // Tensor algebra, with PyTorch's meanings. algebra.h has the operators and the math functions.

  /// One axis, several, or all if none is given. A negative axis counts from the end.
  struct Axes {
    Axes() noexcept {}  // NOLINT(modernize-use-equals-default): it is a default argument below
    Axes(int axis) : list{axis} {}
    Axes(std::initializer_list<int> axes) : list(axes) {}
    Axes(std::vector<int> axes) : list(std::move(axes)) {}
    Axes(bool keepdim) = delete;

    std::vector<int> list;
  };
  struct Operand;
  struct Sorted;

  static Tensor full(const Shape& shape, const Operand& value, Type type = f32,
                     const Layout& layout = {});
  static Tensor arange(const Expr& end, Type type = i64);
  static Tensor arange(const Expr& start, const Expr& end, int step = 1, Type type = i64);
  static Tensor arange(const Expr& start, const Expr& end, Type type) {
    return arange(start, end, 1, type);
  }
  /// random_uniform of `seed` and each element's row-major position.
  static Tensor uniform(const Shape& shape, const detail::Written& seed);
  static Tensor stack(const std::vector<Tensor>& parts, int axis = 0);

  Tensor to(Type type) const;
  Tensor eq(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor minimum(const Operand& other) const;
  Tensor maximum(const Operand& other) const;
  Tensor clamp(const Operand& least, const Operand& most) const;
  Tensor floor_divide(const Operand& other) const;
  Tensor sigmoid() const;
  static Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
  // Only a call on a tensor finds these two, so that the names keep their older meanings elsewhere.
  template <typename = void>
  friend Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
    return Tensor::where(condition, a, b);
  }
  template <typename = void>
  friend Tensor sigmoid(const Tensor& x) {
    return x.sigmoid();
  }

  /// These work in fp32 or wider, and round once.
  Tensor sum(const Axes& axes = {}, bool keepdim = false) const;
  Tensor mean(const Axes& axes = {}, bool keepdim = false) const;
  Tensor var(const Axes& axes = {}, bool keepdim = false, int correction = 1) const;
  Tensor logsumexp(const Axes& axes = {}, bool keepdim = false) const;
  Tensor softmax(const Axes& axes) const;
  /// The values alone, as from PyTorch's amax and amin.
  Tensor max(const Axes& axes = {}, bool keepdim = false) const;
  Tensor min(const Axes& axes = {}, bool keepdim = false) const;
  /// The first place, as an i64 that counts through the axes in row-major order.
  Tensor argmax(const Axes& axes = {}, bool keepdim = false) const;
  Tensor argmin(const Axes& axes = {}, bool keepdim = false) const;

  /// Equal elements keep their order. NaN is greatest.
  Sorted sort(int axis = -1, bool descending = false) const;
  /// The first `k` of such a sort.
  Sorted topk(const Expr& k, int axis = -1, bool largest = true) const;

  /// One size may be -1, for what is left.
  Tensor reshape(const Shape& shape) const;
  /// As Python's start:end:step. Negative bounds count from the end.
  Tensor slice(int axis, const Expr& start, const Expr& end = INT32_MAX, int step = 1) const;
  std::vector<Tensor> split(const Shape& sizes, int axis = 0) const;
  /// Parts of this size and perhaps a shorter last one, of an axis whose size is a constant.
  std::vector<Tensor> split(int size, int axis = 0) const;
  Tensor flip(const Axes& axes) const;
  Tensor roll(const Expr& shift, int axis) const;
  /// A size of -1 stays as it is.
  Tensor expand(const Shape& shape) const;
  Tensor unsqueeze(int axis) const;

 private:
  std::shared_ptr<const graph::Node> node_;
  size_t output_;
  Halide::Func func_;
};

/// A tensor, or a number that stands for each element: a literal, a Size, a Scalar or another Expr.
struct Tensor::Operand {
  Operand(const Tensor& tensor) : tensor(tensor) {}
  template <typename T, typename = std::enable_if_t<detail::kIsValue<T>>>
  Operand(const T& number) : number(detail::Written(number).value) {
    if (std::is_same_v<T, bool>) this->number = cast(boolean, this->number);
  }

  std::optional<Tensor> tensor;
  Expr number;
};

struct Tensor::Sorted {
  Tensor values;
  Tensor indices;  // i64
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
template <typename A, typename B>
detail::IfAnyLiteral<A, B> if_then_else(const Expr& condition, const A& a, const B& b) {
  const Values sides = detail::fitted("if_then_else", {a, b});
  return if_then_else(condition, sides[0], sides[1]);
}

namespace detail {
/// Marks a new tensor whose name Heddle chose. Arguments that share such a name are numbered.
Tensor unnamed(Tensor tensor);
std::vector<Tensor> unnamed(std::vector<Tensor> tensors);
}  // namespace detail

}  // namespace heddle
