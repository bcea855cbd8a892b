#include <heddle/accumulate.h>
#include <heddle/gradients.h>
#include <heddle/math.h>

#include "dsl/ops/library/checked_bags.h"
#include "dsl/support/refuse.h"

namespace heddle {
namespace {

using ops::CheckedBags;

CheckedBags checked(const char* name, const Tensor& table, const Bags& bags, BagMode mode) {
  if (bags.weights && mode != BagMode::sum)
    refuse(name, ": weights go with the mode sum only, not ",
           mode == BagMode::max ? "max" : "mean");
  return {name, table, bags};
}

Tensor pooled(const char* name, const Tensor& table, const CheckedBags& bags,
              const Reducer& reducer) {
  const auto term = [&](const Expr& entry, const Expr& column) {
    const Expr row =
        Halide::unsafe_promise_clamped(Halide::cast(i32, bags.row(entry)), 0, table.size(0) - 1);
    return bags.weighted(entry, if_then_else(bags.names_a_row(entry), table(row, column),
                                             constant(table.type(), 0)));
  };
  std::function<Expr(const Expr&)> takes;
  if (bags.has_padding) takes = [&](const Expr& entry) { return !bags.is_padding(entry); };
  return reduce_segments(name, bags.segments, {table.size(1)}, reducer, term, takes);
}

Tensor counts_of(const CheckedBags& bags) {
  if (!bags.has_padding)
    return compute("counts", {bags.segments.size},
                   [&](const Expr& bag) { return bags.segments.length(bag); });
  return reduce_segments("counts", bags.segments, {}, Reducer::sum(),
                         [&](const Expr& entry) { return !bags.is_padding(entry); });
}

Tensor stored(const Tensor& x) {
  return materialize(x.name(), x.shape(), [&](const Index& i) { return x(i); });
}

}  // namespace

Grouping group_bags(const std::string& name, const Tensor& table, const Bags& given) {
  const CheckedBags bags(name, table, given);
  return group_by(name, bags.segments.positions, table.size(0),
                  [&](const Expr& entry) { return bags.keyed(entry); });
}

Tensor embedding_bag(const Tensor& table, const Bags& given, BagMode mode) {
  const CheckedBags bags = checked("embedding_bag", table, given, mode);
  const Tensor totals =
      pooled("pooled", table, bags, mode == BagMode::max ? Reducer::max() : Reducer::sum());
  const Tensor counts = counts_of(bags);
  const auto element = [&](const Expr& bag, const Expr& column) {
    Expr value = totals(bag, column);
    if (mode == BagMode::mean) value /= Halide::cast(value.type(), Halide::max(counts(bag), 1));
    if (mode == BagMode::max) value = Halide::select(counts(bag) > 0, value, 0);
    return Halide::cast(table.type(), value);
  };
  const Tensor y = compute("embedding_bag", totals.shape(), element);
  if (mode != BagMode::max) return y;
  // A reduction would share the gradient among equal rows, where PyTorch gives it to the first.
  return custom_gradient(y, {table}, [&](const Tensor& grad) {
    return std::vector{embedding_bag_backward(table, given, grad, mode)};
  });
}

Tensor embedding_bag_backward(const Tensor& table, const Bags& given, const Tensor& given_grad,
                              BagMode mode) {
  const char* name = "embedding_bag_backward";
  const CheckedBags bags = checked(name, table, given, mode);
  const Tensor grad = bags.checked_gradient(given_grad);
  const Segments& segments = bags.segments;
  const Tensor owners = bags.owners(true);
  const Tensor counts = bags.has_padding ? stored(counts_of(bags)) : counts_of(bags);
  const Tensor winners = stored(pooled("winners", table, bags, Reducer::argmax()));
  const auto entry = [&](const Expr& e, const Expr& column) {
    const Expr is_in_bag = owners(e) >= 0 && owners(e) < segments.size;
    const Expr bag = owners(e);
    Expr share = bags.weighted(e, bags.of_bag(grad, bag, {column}));
    if (mode == BagMode::mean) share /= Halide::cast(share.type(), bags.of_bag(counts, bag));
    if (mode == BagMode::max)
      share = Halide::select(bags.of_bag(winners, bag, {column}) == e, share, 0);
    return Placed{is_in_bag && !bags.is_padding(e), {bags.row(e), column}, share};
  };
  const Tensor zeros =
      compute("zeros", table.shape(), [&](const Index&) { return constant(table.type(), 0); });
  return accumulate(name, zeros, {{segments.positions, table.size(1)}, entry, {}, bags.grouping});
}

}  // namespace heddle
