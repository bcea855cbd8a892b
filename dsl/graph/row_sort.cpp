// An element travels as unsigned words that compare as it does, with its position in the low bits.
// So no two are equal, and any network of comparisons gives the stable order.
#include "dsl/graph/node.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/narrow_floats.h"

namespace heddle {

using namespace graph;

namespace {

using ir::make_const;

class Words {
 public:
  Words(Type element, const Expr& length, bool descending)
      : element_(element),
        bits_(Halide::UInt(std::max(element.bits(), 8))),
        descending_(descending) {
    while (int64_t{1} << position_bits_ < known_value(length).value_or(INT32_MAX)) ++position_bits_;
    word_ = bits_.bits() + ordered_bits() <= 32 ? u32 : u64;
  }

  RowSort sorted_along(int axis) const {
    return {axis, is_one_word() ? ordered_bits() : 0, bits_.bits(), results()};
  }

  Values of(const Expr& value, const Expr& position) const {
    Expr key = element_.is_bool() ? cast(bits_, value) : Halide::reinterpret(bits_, value);
    Expr low = cast(word_, position) << sign_bits();
    if (element_.is_float()) {
      const Expr magnitude = key & ~top();
      low = low | cast(word_, key == top());
      key = Halide::select(magnitude > infinity(), bits_.max(), key > top(), ~key, key | top());
    } else if (element_.is_int()) {
      key = key ^ top();
    }
    key = cast(word_, descending_ ? ~key : key);
    return is_one_word() ? Values{key << ordered_bits() | low} : Values{key, low};
  }

 private:
  // The element and its position.
  Values results() const {
    const Expr first = RowSort::word(0, word_), low = RowSort::word(is_one_word() ? 0 : 1, word_);
    Expr key = cast(bits_, is_one_word() ? first >> ordered_bits() : first);
    if (descending_) key = ~key;
    if (element_.is_float()) {
      key = Halide::select((low & 1) != 0, top(), key >= top(), key ^ top(), ~key);
    } else if (element_.is_int()) {
      key = key ^ top();
    }
    const Expr position =
        low >> sign_bits() & make_const(word_, (int64_t{1} << position_bits_) - 1);
    return {element_.is_bool() ? key != 0 : Halide::reinterpret(stored_type(element_), key),
            cast(i64, position)};
  }

  bool is_one_word() const { return bits_.bits() < 64; }
  // -0 and 0 are equal, so the sign of a zero lies below the position.
  int ordered_bits() const { return position_bits_ + sign_bits(); }
  int sign_bits() const { return element_.is_float() ? 1 : 0; }
  Expr top() const { return make_const(bits_, uint64_t{1} << (bits_.bits() - 1)); }

  // The greatest magnitude that is no NaN.
  Expr infinity() const {
    if (element_ == f8e4m3) return make_const(bits_, 0x7E);
    const int width = bits_.bits();
    const int fraction = width == 64 ? 52 : width == 32 ? 23 : fraction_bits(element_);
    return make_const(bits_, ((uint64_t{1} << (width - 1)) - 1) >> fraction << fraction);
  }

  Type element_, bits_, word_;
  bool descending_;
  int position_bits_ = 0;
};

Tensor::Sorted first_in_order(const char* name, const Tensor& x, int axis, const Expr& count,
                              bool descending) {
  const Expr elements = ir::product(x.shape());
  std::vector<Requirement> fits{
      {elements < INT32_MAX,
       cat(name, ": ", x.name(), " has {} elements; the most is ", INT32_MAX - 1),
       {elements}}};
  Shape shape = x.shape();
  if (count.defined()) {
    if (count.type().is_float() || !ir::depends_on_parameters_only(count))
      refuse(name, ": k must be an integer made of constants, Sizes and Scalars");
    fits.push_back({ir::wide(count) >= 0 && ir::wide(count) <= x.size(axis),
                    cat(name, ": k is {}, but axis ", axis, " of ", x.name(), " has {} elements"),
                    {count, x.size(axis)}});
    shape[axis] = count;
  }
  const Words words(x.type(), x.size(axis), descending);
  const auto node = start_node(make_output(name, shape, x.layout(), fits), x.shape());
  define_body(*node, [&](const Index& i) { return words.of(x(i), i[axis]); });
  node->payload = words.sorted_along(axis);
  define_outputs(*node, {x.type(), i64});
  node->outputs[1].name = cat(name, "_indices");
  const std::vector<Tensor> both = detail::unnamed(tensors_of(node));
  return {both[0], both[1]};
}

}  // namespace

Expr RowSort::word(size_t which, Type type) {
  return ir::variable(cat("sorted.word", which), type);
}

Values RowSort::results_of(const Values& words) const {
  ir::Substitution given;
  for (size_t i = 0; i < words.size(); ++i)
    given[word(i, words[i].type()).as<ir::Variable>()->name] = words[i];
  return ir::operands_of(ir::with_values(ir::bundle_of(results), given));
}

Tensor::Sorted Tensor::sort(int axis, bool descending) const {
  return first_in_order("sort", *this, checked_axis(axis, rank(), "sort"), {}, descending);
}

Tensor::Sorted Tensor::topk(const Expr& k, int axis, bool largest) const {
  if (!k.defined()) refuse("topk: k is an undefined Expr");
  return first_in_order("topk", *this, checked_axis(axis, rank(), "topk"), k, largest);
}

}  // namespace heddle
