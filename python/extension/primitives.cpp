// The ways to define a tensor, and gradients. Python has only the forms for several values.
#include "dsl/ops/gradients/dependence.h"
#include "python/extension/values.h"
#include "schedules/on_demand.h"

namespace heddle::python {

HEDDLE_HANDLE(TupleReducer, "a Reducer");
HEDDLE_CHOICES(OutOfRange, "dropped", "reported");

template <>
struct Convert<Placed> {
  static Placed from_python(PyObject* object) {
    return {field<Expr>(object, "where"), field<Index>(object, "at"), field<Expr>(object, "value")};
  }
};

template <>
struct Convert<PlacedTuple> {
  static PlacedTuple from_python(PyObject* object) {
    return {field<Expr>(object, "where"), field<Index>(object, "at"),
            field<Values>(object, "value")};
  }
};

template <>
struct Convert<Keyed> {
  static Keyed from_python(PyObject* object) {
    return {field<Expr>(object, "where"), field<Expr>(object, "key"), field<Expr>(object, "value")};
  }
};

template <>
struct Convert<Requirement> {
  static Requirement from_python(PyObject* object) {
    return {field<Expr>(object, "condition"), field<std::string>(object, "message"),
            field<Values>(object, "details")};
  }
};

namespace {

using Text = const std::string&;
using Of = const Tensor&;
using Tensors = const std::vector<Tensor>&;
using MaybeGrouping = const std::optional<Grouping>&;

ScanOptions scan_options(bool is_exclusive, bool is_reversed, const std::optional<Tensor>& firsts) {
  ScanOptions options(is_exclusive ? ScanKind::exclusive : ScanKind::inclusive);
  options.is_reversed = is_reversed;
  options.firsts = firsts;
  return options;
}

Reducer of_one_term(const TupleReducer& r) {
  return {[r](const Expr& term, const Expr& at) {
            return r.enter ? r.enter({term}, at) : Values{term};
          },
          r.identity, r.combine,
          [r](const Values& state) { return (r.result ? r.result(state) : state).at(0); },
          r.is_commutative};
}

void add_reductions(const Functions& f) {
  using R = TupleReducer;
  f.add("reducer", [](const decltype(R::enter)& enter, const decltype(R::identity)& identity,
                      const decltype(R::combine)& combine, const decltype(R::result)& result,
                      bool commutes) { return R{enter, identity, combine, result, commutes}; });
  f.add("reducers", [] {
    return std::map<std::string, R>{{"sum", R::of(Reducer::sum())},
                                    {"prod", R::of(Reducer::prod())},
                                    {"max", R::of(Reducer::max())},
                                    {"min", R::of(Reducer::min())},
                                    {"argmax", R::of(Reducer::argmax())},
                                    {"max_and_position", R::max_and_position()},
                                    {"mean_and_variance", R::mean_and_variance()}};
  });
  f.add("reduce", [](Text name, const Shape& shape, const Shape& over, const R& reducer,
                     const IndexFunction<Values>& terms, const Layout& layout) {
    return reduce(name, shape, over, reducer, terms, layout);
  });
  f.add("reduce_axis", [](Text name, Tensors terms, int axis, const R& reducer) {
    return reduce(name, terms, axis, reducer);
  });
  f.add("scan", [](Text name, Tensors terms, int axis, const R& reducer, bool is_exclusive,
                   bool is_reversed, const std::optional<Tensor>& firsts) {
    return scan(name, terms, axis, reducer, scan_options(is_exclusive, is_reversed, firsts));
  });
  f.add("scan_all", [](Text name, Of x, const R& reducer, bool is_exclusive, bool is_reversed,
                       const std::optional<Tensor>& firsts) {
    return scan_all(name, x, of_one_term(reducer), scan_options(is_exclusive, is_reversed, firsts));
  });
  f.add("scan_total", [](Text name, Of scanned) { return scan_total(name, scanned); });
}

void add_entries(const Functions& f) {
  using Entry = const IndexFunction<Placed>&;
  f.add("place",
        [](Text name, const Shape& shape, const Shape& domain, Entry entry, const Expr& fill,
           OutOfRange outside) { return place(name, shape, domain, entry, fill, outside); });
  f.add("place_into", [](Text name, Tensors bases, const Shape& domain,
                         const IndexFunction<std::vector<Placed>>& entries, OutOfRange outside) {
    return place_into(name, bases, domain, entries, outside);
  });
  f.add("accumulate", [](Text name, Of x, const Shape& domain, Entry entry, const Expr& count,
                         MaybeGrouping grouping, Sum sum) {
    return accumulate(name, x, {domain, entry, count, grouping}, sum);
  });
  f.add("combine_into",
        [](Text name, Tensors tensors, const Shape& domain, const IndexFunction<PlacedTuple>& entry,
           const Expr& count, MaybeGrouping grouping, const TupleReducer& reducer,
           const TupleFinish& finish) {
          return combine_into(name, tensors, {domain, entry, count, grouping}, reducer, finish);
        });
  f.add("group_entries",
        [](Text name, const Shape& shape, const Shape& domain, Entry entry, const Expr& count) {
          return group_entries(name, shape, {domain, entry, count});
        });
}

void add_segments(const Functions& f) {
  f.add("segments_of", [](Text name, Of offsets, const Expr& positions, bool includes_last) {
    return segments_of(name, offsets, positions, includes_last);
  });
  f.add("segment_fields", [](const Segments& s) {
    return pack(algebra::Element{s.size, algebra::Element::of_number}, s.starts);
  });
  f.add("segment_exists", &Segments::exists);
  f.add("segment_begin", &Segments::begin);
  f.add("segment_length", &Segments::length);
  f.add("segment_owner", &Segments::owner);
  f.add("segment_firsts", &Segments::firsts);
  f.add("reduce_segments",
        [](Text name, const Segments& segments, const Shape& row, const TupleReducer& reducer,
           const IndexFunction<Values>& terms, const std::function<Expr(const Expr&)>& takes) {
          return reduce_segments(name, segments, row, reducer, terms, takes);
        });
  f.add("group_by_index",
        [](Text name, Of index, const Expr& keys) { return group_by(name, index, keys); });
  f.add("group_by", [](Text name, const Expr& entries, const Expr& keys,
                       const std::function<Keyed(const Expr&)>& keyed) {
    return group_by(name, entries, keys, keyed);
  });
  f.add("grouping_placeholder", grouping_placeholder);
  f.add("group_segments", &Grouping::segments);
  f.add("group_offsets", &Grouping::offsets);
  f.add("group_key", &Grouping::key);
  f.add("group_entry", &Grouping::entry);
}

void add_collectives(const Functions& f) {
  f.add("shuffle", shuffle);
  f.add("broadcast", broadcast);
  f.add("shuffle_up", shuffle_up);
  f.add("shuffle_down", shuffle_down);
  f.add("shuffle_xor", shuffle_xor);
  f.add("ballot", ballot);
  f.add("any", any);
  f.add("all", all);
}

void add_gradients(const Functions& f) {
  f.add("gradients", detail::derived);
  f.add("passes_gradient", ops::passes_gradient);
  f.add("stop_gradient", detail::without_gradient);
  f.add("custom_gradient", custom_gradient);
  f.add("split_gradients", [](Tensors outputs, Tensors output_gradients, Tensors inputs,
                              Tensors saved, Tensors recomputed, bool is_complete) {
    const SplitGradients split =
        split_gradients(outputs, output_gradients, inputs, {saved, recomputed, is_complete});
    return pack(split.forward, split.saved, split.restored, split.gradients);
  });
}

}  // namespace

void add_primitives(const Functions& f) {
  f.add("unnamed", [](Tensors tensors) { return detail::unnamed(tensors); });
  f.add("placeholder", [](Text name, const Shape& shape, Type type, const Layout& layout) {
    return placeholder(name, shape, type, layout);
  });
  f.add("placeholders_of", placeholders_of);
  f.add("can_run_in_place", can_run_in_place);
  f.add("compute", [](Text name, const Shape& shape, const IndexFunction<Expr>& element,
                      const Layout& layout, const std::vector<Requirement>& requirements) {
    return compute(name, shape, element, layout, requirements);
  });
  f.add("materialize", [](Text name, const Shape& shape, const IndexFunction<Expr>& element) {
    return materialize(name, shape, element);
  });
  for (const auto add : {add_reductions, add_entries, add_segments, add_collectives, add_gradients})
    add(f);
}

}  // namespace heddle::python
