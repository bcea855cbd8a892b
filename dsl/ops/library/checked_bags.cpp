#include "dsl/ops/library/checked_bags.h"

#include <heddle/scan.h>

#include "dsl/ops/library/operands.h"

namespace heddle::ops {
namespace {

Tensor flattened(const Tensor& x, const std::vector<Requirement>& requirements = {}) {
  const auto element = [&](const Expr& e) { return x(unravel(e, x.shape())); };
  return compute(x.name(), {element_count(x.shape())}, element, {}, requirements);
}

Tensor checked_index(const std::string& name, const Tensor& table, const Bags& bags) {
  if (table.rank() != 2 || !table.type().is_float()) {
    refuse(name, ": ", table.name(), " must hold floats and have rank 2, not ",
           type_name(table.type()), " of rank ", table.rank());
  }
  check_index_type(name, bags.index);
  if (bags.index.rank() != (bags.offsets ? 1 : 2)) {
    refuse(name, ": ", bags.index.name(),
           " must have rank 1 with offsets, or rank 2 without, not rank ", bags.index.rank(),
           bags.offsets ? " with" : " without");
  }
  if (!bags.padding_idx) return flattened(bags.index);
  const Expr rows = table.size(0);
  return flattened(
      bags.index,
      {{*bags.padding_idx >= -rows && *bags.padding_idx < rows,
        cat(name, ": padding_idx ", *bags.padding_idx, " is outside the {} rows of ", table.name()),
        {rows}}});
}

Segments segments_in(const std::string& name, const Bags& bags, const Expr& entries) {
  if (bags.offsets) {
    // An entry's bag is looked for once, which does not repay a kernel.
    Segments segments = segments_of(name, *bags.offsets, entries, bags.include_last_offset);
    segments.landmarks.reset();
    return segments;
  }
  const Expr length = bags.index.size(1);
  const Tensor starts =
      compute("starts", {bags.index.size(0) + 1}, [&](const Expr& b) { return b * length; });
  return {bags.index.size(0), entries, starts, length};
}

}  // namespace

CheckedBags::CheckedBags(const std::string& name, const Tensor& table, const Bags& bags)
    : index(checked_index(name, table, bags)),
      segments(segments_in(name, bags, index.size(0))),
      grouping(checked_grouping(name, bags.grouping, index.size(0), table.size(0))),
      has_padding(bags.padding_idx.has_value()),
      has_weights(bags.weights.has_value()),
      name_(name),
      table_(table) {
  if (bags.padding_idx)
    padding_ = *bags.padding_idx < 0 ? table.size(0) + *bags.padding_idx : *bags.padding_idx;
  if (!bags.weights) return;
  if (!bags.weights->type().is_float())
    refuse(name, ": ", bags.weights->name(), " must hold floats, not ",
           type_name(bags.weights->type()));
  weights_ = flattened(with_shape(name, *bags.weights, bags.index.shape()));
}

Expr CheckedBags::names_a_row(const Expr& entry) const {
  return check_index(cat(name_, ": ", index.name()), row(entry), entry, table_.size(0));
}

Expr CheckedBags::is_padding(const Expr& entry) const {
  return has_padding ? row(entry) == padding_ : Halide::cast(boolean, 0);
}

Expr CheckedBags::weighted(const Expr& entry, const Expr& value) const {
  const Expr wide = Halide::cast(table_.type() == f64 ? f64 : f32, value);
  return weights_ ? wide * Halide::cast(wide.type(), (*weights_)(entry)) : wide;
}

Tensor CheckedBags::owners(bool is_stored) const {
  const auto owner = [&](const Expr& entry) { return segments.owner(entry); };
  return is_stored ? materialize("bag_of", {segments.positions}, owner)
                   : compute("bag_of", {segments.positions}, owner);
}

Keyed CheckedBags::keyed(const Expr& entry) const {
  const Expr counts =
      entry >= segments.starts(0) && entry < segments.starts(segments.size) && !is_padding(entry);
  return {if_then_else(counts, names_a_row(entry), Halide::cast(boolean, 0)), row(entry)};
}

Expr CheckedBags::of_bag(const Tensor& rows, const Expr& bag, const Index& rest) const {
  // After offsets that run backwards, an entry's bag may be any.
  Index at{grouping ? bag
                    : Halide::unsafe_promise_clamped(Halide::clamp(bag, 0, segments.size - 1), 0,
                                                     segments.size - 1)};
  at.insert(at.end(), rest.begin(), rest.end());
  return grouping ? rows.read_or(at, 0) : rows(at);
}

Tensor CheckedBags::checked_gradient(const Tensor& grad) const {
  if (!grad.type().is_float())
    refuse(name_, ": ", grad.name(), " must hold floats, not ", type_name(grad.type()));
  return with_shape(name_, grad, {segments.size, table_.size(1)});
}

}  // namespace heddle::ops
