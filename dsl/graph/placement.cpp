#include "dsl/graph/placement.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"

namespace heddle {

using namespace graph;

namespace {

Placed with_check(Placed entry, OutOfRange outside, const Destination& to, const Expr& position) {
  if (outside == OutOfRange::dropped) return entry;
  check_entry(to.name, entry, to.shape.size());
  Expr inside = ir::const_true();
  for (size_t axis = 0; axis < to.shape.size(); ++axis) {
    const auto read = as_read(entry.index[axis]);
    const Expr at = read ? row_major_position(read->index, read->tensor.shape()) : position;
    inside = ir::both(inside, check_coordinate(to.name, entry.index, axis, at, to.shape));
  }
  entry.condition = if_then_else(entry.condition, inside, ir::const_false());
  return entry;
}

}  // namespace

Expr check_coordinate(const std::string& name, const Index& index, size_t axis,
                      const Expr& position, const Shape& shape) {
  const auto read = as_read(index[axis]);
  const std::string subject =
      cat(name, ": ", read ? read->tensor.name() : cat("coordinate ", axis));
  return check_index(subject, index[axis], position, shape[axis]);
}

void check_condition(const std::string& name, const Expr& condition) {
  if (condition.defined() && condition.type().is_bool()) return;
  // C++ makes an int of `true` before Heddle sees it.
  refuse(name,
         ": an entry's condition must be a bool; to take every entry, write cast(boolean, true)");
}

void check_entry(const std::string& name, const Placed& entry, size_t rank) {
  check_condition(name, entry.condition);
  if (entry.index.size() != rank)
    refuse(name, " has rank ", rank, ", but an entry's index has length ", entry.index.size());
  for (size_t axis = 0; axis < rank; ++axis) {
    const Expr& at = entry.index[axis];
    if (!at.defined() || (at.type() != i32 && at.type() != i64))
      refuse(name, ": coordinate ", axis, " of an entry must be an i32 or an i64");
  }
  if (!entry.value.defined()) refuse(name, ": an entry has no value");
}

Destination copy_of(const std::string& name, const Tensor& base, const Expr& is_covered) {
  Destination destination{name, base.shape(), base.layout(), {}, base};
  if (is_covered.defined() && known_value(is_covered) == 1) return destination;
  Shape copied = base.shape();
  if (is_covered.defined() && base.rank() > 0) {
    Expr& outermost = copied[base.layout()[0]];
    if (!known_value(is_covered)) outermost = Halide::select(is_covered, 0, outermost);
  }
  const auto element = [&](Index i) {
    for (int axis = 0; axis < base.rank(); ++axis) {
      if (!copied[axis].same_as(base.size(axis)))
        i[axis] = Halide::unsafe_promise_clamped(i[axis], 0, base.size(axis) - 1);
    }
    return base(i);
  };
  destination.background = compute(name + "_base", copied, element, base.layout());
  return destination;
}

std::vector<Tensor> place_all(const std::vector<Destination>& destinations, const Shape& domain,
                              const IndexFunction<std::vector<Placed>>& entries, Placing placing) {
  if (destinations.empty()) refuse("a placement needs a tensor to store to");
  const auto output_for = [](const Destination& d) {
    return make_output(d.name, d.shape, d.layout);
  };
  const auto node = start_node(output_for(destinations[0]), domain);
  Placement placement{{}, placing == Placing::adds_atomically};
  for (const Destination& destination : destinations) {
    if (!placement.starts.empty()) node->outputs.push_back(output_for(destination));
    placement.starts.push_back({destination.background, destination.base});
  }
  node->payload = placement;
  check_arity(entries.arity(), domain.size(), node->name());
  define_body(*node, [&](const Index& i) {
    const std::vector<Placed> placed = entries(i);
    if (placed.size() != destinations.size())
      refuse(node->name(), " stores to ", destinations.size(), " tensors, but has ", placed.size(),
             " entries");
    for (size_t which = 0; which < placed.size(); ++which) {
      Output& output = node->outputs[which];
      check_entry(output.name, placed[which], output.shape.size());
      output.type = placed[which].value.type();
      const std::optional<Tensor>& background = destinations[which].background;
      if (background && background->type() != output.type) {
        refuse(output.name, " holds ", type_name(background->type()), ", but its entries are ",
               type_name(output.type));
      }
    }
    return Values{pack_entries(placed)};
  });
  return tensors_of(node);
}

Tensor place_one(const Destination& destination, const Shape& domain,
                 const IndexFunction<Placed>& entry, Placing placing) {
  check_arity(entry.arity(), domain.size(), destination.name);
  const auto entries = [&](const Index& i) { return std::vector{entry(i)}; };
  return place_all({destination}, domain, entries, placing)[0];
}

Tensor place(const std::string& name, const Shape& shape, const Shape& domain,
             const IndexFunction<Placed>& entry, const Expr& fill, OutOfRange outside) {
  check_arity(entry.arity(), domain.size(), name);
  Destination destination{name, shape};
  const auto checked = [&](const Index& i) {
    return with_check(entry(i), outside, destination, row_major_position(i, domain));
  };
  Tensor placed = place_one(destination, domain, checked);
  if (!fill.defined()) return placed;
  destination.background = compute(name + "_fill", shape,
                                   [&](const Index&) { return heddle::cast(placed.type(), fill); });
  return place_one(destination, domain, checked);
}

Tensor place_into(const std::string& name, const Tensor& base, const Shape& domain,
                  const IndexFunction<Placed>& entry, OutOfRange outside) {
  check_arity(entry.arity(), domain.size(), name);
  const auto entries = [&](const Index& i) { return std::vector{entry(i)}; };
  return place_into(name, std::vector{base}, domain, entries, outside)[0];
}

std::vector<Tensor> place_into(const std::string& name, const std::vector<Tensor>& bases,
                               const Shape& domain,
                               const IndexFunction<std::vector<Placed>>& entries,
                               OutOfRange outside) {
  check_arity(entries.arity(), domain.size(), name);
  std::vector<Destination> destinations;
  destinations.reserve(bases.size());
  for (const Tensor& base : bases)
    destinations.push_back(
        copy_of(destinations.empty() ? name : cat(name, "_", base.name()), base));
  return place_all(destinations, domain, [&](const Index& i) {
    std::vector<Placed> placed = entries(i);
    for (size_t k = 0; k < std::min(placed.size(), destinations.size()); ++k)
      placed[k] = with_check(placed[k], outside, destinations[k], row_major_position(i, domain));
    return placed;
  });
}

}  // namespace heddle
