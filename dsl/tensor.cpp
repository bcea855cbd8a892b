#include <heddle/tensor.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "dsl/lower/definitions.h"
#include "dsl/lower/host_values.h"
#include "dsl/tensor_node.h"

namespace heddle {
namespace {

// An expression names the tensors that it reads only by id.
class Registry {
 public:
  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(const std::shared_ptr<const TensorNode>& node) {
    const std::scoped_lock lock(mutex_);
    if (nodes_.size() >= sweep_at_) {
      for (auto it = nodes_.begin(); it != nodes_.end();) {
        it = it->second.expired() ? nodes_.erase(it) : std::next(it);
      }
      sweep_at_ = 2 * nodes_.size() + 64;
    }
    nodes_[node->id] = node;
  }

  std::shared_ptr<const TensorNode> find(const std::string& id) {
    const std::scoped_lock lock(mutex_);
    const auto found = nodes_.find(id);
    return found == nodes_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const TensorNode>> nodes_;
  size_t sweep_at_ = 64;
};

// While a body is being written, keeps the temporaries that it reads alive.
class ReadKeeper {
 public:
  ReadKeeper() : outer_(std::exchange(current, this)) {}
  ~ReadKeeper() { current = outer_; }
  ReadKeeper(const ReadKeeper&) = delete;
  ReadKeeper& operator=(const ReadKeeper&) = delete;

  static void keep(const Tensor& tensor) {
    if (current != nullptr) current->kept_.push_back(tensor);
  }

 private:
  static inline thread_local ReadKeeper* current = nullptr;
  ReadKeeper* outer_;
  std::vector<Tensor> kept_;
};

bool is_integer(const Expr& e) {
  return e.defined() && e.type().is_int_or_uint() && !e.type().is_bool();
}

void check_element_type(Type type, const std::string& subject) {
  const int bits = type.bits();
  const bool sized = bits == 8 || bits == 16 || bits == 32 || bits == 64;
  const bool known = type.is_bfloat() ? bits == 16 : !type.is_float() || bits > 8;
  if (!type.is_scalar() || type.is_handle() || !known || (!sized && !type.is_bool())) {
    refuse(subject, ": ", type, " is not an element type");
  }
}

Shape checked_sizes(const Shape& sizes, TensorNode& node) {
  Shape checked;
  for (const Expr& size : sizes) {
    if (!is_integer(size) || !lower::depends_on_parameters_only(size)) {
      refuse(node.name, ": the size of axis ", checked.size(),
             " must be an integer made of constants, Sizes and Scalars");
    }
    const Requirement fits{Halide::cast(i64, size) >= 0 && Halide::cast(i64, size) <= INT32_MAX,
                           cat(node.name, " would have size {} on axis ", checked.size(),
                               "; an axis holds 0 to ", INT32_MAX, " elements"),
                           {size}};
    check_now(fits);
    if (const auto constant = lower::constant_value(size)) {
      checked.emplace_back(static_cast<int>(*constant));
    } else {
      checked.push_back(Halide::cast(i32, size));
      node.requirements.push_back(fits);
    }
  }
  return checked;
}

Expr scalar_variable(const std::string& name, Type type) {
  check_name(name);
  // Unlike a tensor's name, this one reaches Halide as it is.
  if (name.rfind("__", 0) == 0) refuse(name, ": names that start with __ are Halide's own");
  check_element_type(type, name);
  if (type.bits() < 32 && !type.is_bool()) {
    refuse(name, ": a scalar is bool or has 32 or 64 bits, not ", type_name(type),
           "; pass a wider one and cast it");
  }
  return Halide::Param<>(type, name);
}

}  // namespace

std::optional<int64_t> known_value(const Expr& e) {
  return lower::constant_value(e);
}

std::optional<Tensor> find_tensor(const std::string& id) {
  if (auto node = Registry::instance().find(id)) return Tensor(std::move(node));
  return std::nullopt;
}

std::shared_ptr<TensorNode> start_node(TensorNode::Kind kind, const std::string& name,
                                       const Shape& shape, const Shape& domain,
                                       const Layout& layout,
                                       const std::vector<Requirement>& requirements) {
  check_name(name);
  if (shape.size() > HEDDLE_MAX_RANK) {
    refuse(name, " has rank ", shape.size(), "; the most is ", HEDDLE_MAX_RANK);
  }
  for (const Requirement& requirement : requirements) check_now(requirement);
  auto node = std::make_shared<TensorNode>();
  node->kind = kind;
  node->name = name;
  node->id = lower::fresh_id(name);
  node->requirements = requirements;
  node->shape = checked_sizes(shape, *node);
  node->domain = checked_sizes(domain, *node);
  node->layout = checked_layout(layout, shape.size(), name);
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    node->axes.emplace_back(cat(node->id, "_", axis));
  }
  return node;
}

void define_body(TensorNode& node, const IndexFunction<Expr>& body) {
  check_arity(body.arity(), node.axes.size(), node.name);
  const ReadKeeper keeper;
  rethrowing_halide_errors(node.name, [&] {
    const Expr value = body(node.coordinates());
    if (!value.defined()) refuse(node.name, ": its function returned an undefined Expr");
    check_element_type(value.type(), node.name);
    lower::set_body(node, value);
  });
  node.type = node.body.type();
}

Tensor finish_node(std::shared_ptr<TensorNode> node) {
  if (!node->func.defined()) {
    rethrowing_halide_errors(node->name, [&] { lower::define_func(*node); });
  }
  Registry::instance().add(node);
  return Tensor(std::move(node));
}

Size::Size(const std::string& name) : Expr(scalar_variable(name, i32)) {}

Scalar::Scalar(const std::string& name, Type type)
    : Expr(scalar_variable(name, type)), name_(name) {}

const std::string& Tensor::name() const {
  return node_->name;
}

Type Tensor::type() const {
  return node_->type;
}

const Shape& Tensor::shape() const {
  return node_->shape;
}

int Tensor::rank() const {
  return node_->rank();
}

Expr Tensor::size(int axis) const {
  return node_->shape[checked_axis(axis, rank(), name())];
}

const Layout& Tensor::layout() const {
  return node_->layout;
}

Halide::Func Tensor::func() const {
  return node_->func;
}

Expr Tensor::operator()(const Index& index) const {
  if (index.size() != node_->shape.size()) {
    refuse(name(), " has rank ", rank(), ", but is read with ", index.size(), " coordinates");
  }
  Index narrow;
  for (const Expr& coordinate : index) {
    if (!is_integer(coordinate) || !Type(i32).can_represent(coordinate.type())) {
      refuse(name(), ": coordinate ", narrow.size(),
             " must be an int32; cast it, or use read_or for one that comes from the data");
    }
    narrow.push_back(Halide::cast(i32, coordinate));
  }
  ReadKeeper::keep(*this);
  return lower::read_of(*node_, narrow);
}

Expr Tensor::read_or(const Index& index, const Expr& otherwise) const {
  Expr inside = Halide::cast(boolean, 1);
  Index promised = index;
  for (size_t axis = 0; axis < std::min(index.size(), shape().size()); ++axis) {
    if (!is_integer(index[axis])) refuse(name(), ": coordinate ", axis, " must be an integer");
    const Type type = Type(i32).can_represent(index[axis].type()) ? i32 : i64;
    const Expr coordinate = Halide::cast(type, index[axis]);
    inside = inside && coordinate >= 0 && coordinate < Halide::cast(type, shape()[axis]);
    promised[axis] =
        Halide::unsafe_promise_clamped(Halide::cast(i32, coordinate), 0, shape()[axis] - 1);
  }
  return if_then_else(inside, (*this)(promised), Halide::cast(type(), otherwise));
}

Tensor placeholder(const std::string& name, const Shape& shape, Type type, const Layout& layout) {
  check_element_type(type, name);
  auto node = start_node(TensorNode::Kind::input, name, shape, {}, layout);
  node->type = type;
  return finish_node(std::move(node));
}

Tensor compute(const std::string& name, const Shape& shape, const IndexFunction<Expr>& element,
               const Layout& layout, const std::vector<Requirement>& requirements) {
  auto node = start_node(TensorNode::Kind::map, name, shape, shape, layout, requirements);
  define_body(*node, element);
  return finish_node(std::move(node));
}

Tensor materialize(const std::string& name, const Shape& shape,
                   const IndexFunction<Expr>& element) {
  auto node = start_node(TensorNode::Kind::map, name, shape, shape, {});
  define_body(*node, element);
  node->is_materialized = true;
  return finish_node(std::move(node));
}

Expr if_then_else(const Expr& condition, const Expr& then_value, const Expr& else_value) {
  return rethrowing_halide_errors("if_then_else", [&] {
    // Halide's select checks the types, and gives a literal the type of the other side.
    return lower::make_lazy(Halide::select(condition, then_value, else_value));
  });
}

}  // namespace heddle
