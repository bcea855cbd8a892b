// Heddle, not Halide, splits and fuses the loops of a kernel's root stage: Halide's loops have 32
// bits, and it leaves a dense offset as (i / w) * w + i % w. Here a fused index may have 64 bits,
// and an offset that only puts its parts together again becomes that index itself.
#include "dsl/lower/halide/coordinates.h"

#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"

namespace heddle::lower {
namespace {

Expr without_casts(const Expr& given) {
  Expr e = opened(given);
  const auto* conversion = e.as<Cast>();
  const bool keeps_value = conversion != nullptr && conversion->value.type().is_int() &&
                           e.type().is_int() && e.type().bits() >= 32;
  return keeps_value ? without_casts(conversion->value) : e;
}

bool is_same_size(const Expr& a, const Expr& b) {
  return graph_equal(without_casts(a), without_casts(b)) ||
         (is_const(a) && constant_value(a) == constant_value(b));
}

// Folds (a / b) * b + a % b into a. Coordinates are in range, so casts on the way change nothing.
Expr fold_fused(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    const auto* sum = e.as<Add>();
    const auto* rows = sum != nullptr ? sum->a.as<Mul>() : nullptr;
    if (rows == nullptr || !e.type().is_int()) return Expr();
    const Expr quotient = without_casts(rows->a), remainder = without_casts(sum->b);
    const auto* row = quotient.as<Div>();
    const auto* column = remainder.as<Mod>();
    const bool folds = row != nullptr && column != nullptr && graph_equal(row->a, column->a) &&
                       graph_equal(row->b, column->b) && is_same_size(row->b, rows->b);
    return folds ? cast(e.type(), row->a) : Expr();
  });
}

// A sum as the number of whole rows among its terms, and the other terms.
std::pair<Expr, Expr> with_rows_apart(const Expr& sum, int64_t row) {
  const auto plus = [](const Expr& a, const Expr& b) {
    return !a.defined() ? b : b.defined() ? Add::make(a, b) : a;
  };
  if (const auto* both = sum.as<Add>()) {
    const auto first = with_rows_apart(both->a, row), second = with_rows_apart(both->b, row);
    return {plus(first.first, second.first), plus(first.second, second.second)};
  }
  const auto* term = sum.as<Mul>();
  const int64_t factor = term != nullptr ? constant_value(term->b).value_or(0) : 0;
  if (factor == 0 || factor % row != 0) return {Expr(), sum};
  return {Mul::make(term->a, make_const(sum.type(), factor / row)), Expr()};
}

// A reshape adds its coordinates up and divides them again. Halide undoes that in short sums only.
Expr with_rows_divided(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    if ((e.as<Div>() == nullptr && e.as<Mod>() == nullptr) || !e.type().is_int() ||
        e.type().bits() < 32)
      return Expr();
    const std::vector<Expr> v = operands_of(e);
    const int64_t row = constant_value(v[1]).value_or(0);
    if (row <= 1) return Expr();
    const auto [rows, rest] = with_rows_apart(v[0], row);
    if (!rows.defined() || !rest.defined()) return Expr();
    return e.as<Div>() != nullptr ? Add::make(rows, Div::make(rest, v[1])) : Mod::make(rest, v[1]);
  });
}

Expr as_type(Type type, const Expr& size) {
  const auto* widening = size.as<Cast>();
  if (widening != nullptr && widening->value.type() == type) return widening->value;
  return folded(cast(type, size));
}

// No stage runs inside an empty root, so the root's own sizes need no test.
Expr is_not_empty(const Expr& size, const Stage& root) {
  for (int axis = 0; axis < root.definition->element_axes(); ++axis) {
    if (is_same_size(size, root.definition->domain[axis])) return const_true();
  }
  return folded(size > 0);
}

}  // namespace

std::vector<Part> parts_of(const Stage& stage) {
  const auto aligns = [](const Relation& split) { return split.tail == Tail::align; };
  if (std::none_of(stage.relations.begin(), stage.relations.end(), aligns)) return {Part::tiles};
  return {Part::tiles, Part::edges};
}

Coordinates::Coordinates(const Stage& stage, const std::map<int, Expr>& given, Variant& variant,
                         Part part)
    : stage_(stage), offset_type_(variant.offset_type()), positions_(stage.loops.size()) {
  choose_types(given, variant);
  for (const auto& [loop, value] : given) {
    positions_[loop] = {value, cast(offset_type_, value), {}};
    if (stage.level == Level::attached && !stage.loops[loop].reduces) {
      // Halide computes whole tiles, and the margins of stencils, past the tensor's ends.
      positions_[loop].guards.insert(guards_.size());
      guards_.push_back(value >= 0 && value < stage.definition->domain[loop]);
      guards_terms_.push_back(false);
      positions_[loop].is_not_empty =
          is_not_empty(stage.definition->domain[loop], variant.graph().root_of(stage));
    }
  }
  const Relation* aligned = nullptr;  // last, since it needs the other axes
  for (auto relation = stage.relations.rbegin(); relation != stage.relations.rend(); ++relation) {
    if (stage.level == Level::attached && !stage.loops[relation->whole].reduces) continue;
    if (relation->tail == Tail::align) {
      aligned = &*relation;
    } else if (relation->is_split) {
      undo_split(*relation, variant);
    } else {
      undo_fuse(*relation);
    }
  }
  if (aligned != nullptr) undo_aligned_split(*aligned, part, variant);
}

void Coordinates::choose_types(const std::map<int, Expr>& given, Variant& variant) {
  const std::vector<LoopData>& loops = stage_.loops;
  std::vector<Expr> reach(loops.size());  // one past the greatest value, tails included
  for (const auto& entry : given) reach[entry.first] = loops[entry.first].extent;
  for (auto r = stage_.relations.rbegin(); r != stage_.relations.rend(); ++r) {
    const Expr& factor = loops[r->inner].extent;
    if (r->is_split && reach[r->outer].defined()) {
      reach[r->whole] = folded((reach[r->outer] - 1) * factor + reach[r->inner]);
    } else if (!r->is_split && reach[r->whole].defined()) {
      reach[r->outer] = folded((reach[r->whole] - 1) / factor + 1);
      reach[r->inner] = factor;
    }
  }

  // Halide cannot size the stages inside this one from 64-bit coordinates, so axes stay narrow.
  const std::vector<Stage>& stages = variant.graph().stages;
  const bool has_stages_inside = std::any_of(stages.begin(), stages.end(), [&](const Stage& other) {
    return other.level == Level::attached && other.parent == stage_.tensor;
  });
  const Offsets offsets = variant.kind().offsets;
  std::vector<bool> may_be_wide(loops.size(), offsets != Offsets::narrow && !has_stages_inside);
  for (const Relation& r : stage_.relations) {
    if (r.is_split) {
      may_be_wide[r.outer] = may_be_wide[r.inner] = may_be_wide[r.whole];
      continue;
    }
    may_be_wide[r.whole] = offsets != Offsets::narrow;
    for (const int part : {r.outer, r.inner}) {
      const bool is_axis = part < static_cast<int>(stage_.definition->domain.size());
      if (is_axis || offsets == Offsets::wide_flat) may_be_wide[part] = false;
      if (is_axis) reach[part] = Expr();  // in range wherever it is used
    }
  }

  types_.assign(loops.size(), i32);
  for (size_t loop = 0; loop < loops.size(); ++loop) {
    if (!reach[loop].defined()) continue;
    const Expr fits = reach[loop] <= INT32_MAX;
    if (constant_value(fits) == 1) continue;
    if (may_be_wide[loop] && given.count(static_cast<int>(loop)) == 0) {
      types_[loop] = i64;
    } else if (reach[loop].as<Cast>() == nullptr) {
      variant.require({fits, cat("loop ", stage_.name, ".", loops[loop].name,
                                 " has fewer than 2^31 iterations")});
    }
  }
}

void Coordinates::undo_split(const Relation& split, Variant& variant) {
  const LoopData& loop = stage_.loops[split.whole];
  const Type type = types_[split.whole];
  const Expr& factor = stage_.loops[split.inner].extent;
  const Expr extent = as_type(type, loop.extent);
  const Position& outer = positions_[split.outer];
  const Position& inner = positions_[split.inner];
  Position& whole = positions_[split.whole];
  whole.guards = outer.guards;
  whole.guards.insert(inner.guards.begin(), inner.guards.end());

  Expr start = cast(type, outer.value) * as_type(type, factor);
  const Expr divides = loop.extent % factor == 0;
  const std::string name = cat("loop ", stage_.name, ".", loop.name);
  if (split.tail == Tail::exact) {
    variant.require({divides,
                     cat(name, " has a multiple of ", host_text(factor), " iterations, not {}"),
                     {loop.extent}});
  } else if (split.tail == Tail::shift_inwards) {
    variant.require({loop.extent >= factor || loop.extent == 0,
                     cat(name, " has at least ", host_text(factor), " iterations, not {}"),
                     {loop.extent}});
    start = min(start, extent - as_type(type, factor));
  }
  whole.value = start + cast(type, inner.value);
  whole.exact = cast(offset_type_, whole.value);
  if (split.tail == Tail::guard && constant_value(divides) != 1 && !is_const_one(factor)) {
    // This guard implies the outer loop's own.
    if (whole.guards.erase(outer.end_guard) > 0) guards_[outer.end_guard] = const_true();
    whole.guards.insert(whole.end_guard = guards_.size());
    guards_.push_back(whole.value < extent);
    guards_terms_.push_back(loop.reduces);
  }
}

void Coordinates::undo_aligned_split(const Relation& split, Part part, Variant& variant) {
  const Node& node = *stage_.definition;
  if (variant.is_narrow()) {
    variant.require(
        {product(node.domain) <= Expr(kNarrowLimit), stage_.name + " has at most 2^30 iterations"});
  }
  Index first = node.coordinates();
  first.back() = 0;
  row_start_ =
      offset_in({"", i32, node.domain, checked_layout({}, node.domain.size(), "")}, first, variant);
  const Expr start = bind(row_start_),
             factor = as_type(offset_type_, stage_.loops[split.inner].extent);
  const Position &outer = positions_[split.outer], &inner = positions_[split.inner];
  const Expr length = as_type(offset_type_, stage_.loops[split.whole].extent);
  const Expr first_tile = (start + (factor - 1)) / factor * factor, head = first_tile - start;
  const Expr tiles = max(length - head, 0) / factor, step = cast(offset_type_, outer.value);

  Position& whole = positions_[split.whole];
  whole.guards = outer.guards;
  whole.guards.insert(inner.guards.begin(), inner.guards.end());
  if (whole.guards.erase(outer.end_guard) > 0) guards_[outer.end_guard] = const_true();
  const auto add_guard = [&](const Expr& guard) {
    guards_.push_back(guard);
    guards_terms_.push_back(stage_.loops[split.whole].reduces);
  };
  whole.guards.insert(guards_.size());
  if (part == Part::tiles) {
    const Expr steps = step * factor + cast(offset_type_, inner.value);
    aligned_offset_ = first_tile + steps;
    whole.exact = head + steps;
    add_guard(step < tiles);
  } else {
    whole.exact = step + select(step < head, 0, tiles * factor);
    add_guard(step < folded(2 * (factor - 1)) && whole.exact < length);
    // Loads do without this one, and so are the same in all lanes.
    add_guard(inner.value == 0);
  }
  whole.value = cast(i32, whole.exact);
}

// An offset in a dense tensor with the stage's own rows, in the form that shows its alignment.
Expr Coordinates::aligned(const Expr& offset) const {
  const auto* sum = offset.as<Add>();
  const bool is_own = sum != nullptr && offset.type() == offset_type_ &&
                      sum->a.as<Mul>() != nullptr &&
                      same_expr(without_casts(sum->b), stage_.definition->axes.back()) &&
                      reads_in(offset).empty() && is_const_zero(simplify(sum->a - row_start_));
  return is_own ? aligned_offset_ : Expr();
}

void Coordinates::undo_fuse(const Relation& fuse) {
  const Position& whole = positions_[fuse.whole];
  const Expr& extent = stage_.loops[fuse.inner].extent;
  const Expr divisor = as_type(types_[fuse.whole], extent);
  const Expr exact_divisor = as_type(offset_type_, extent);
  positions_[fuse.outer] = {cast(types_[fuse.outer], Div::make(whole.value, divisor)),
                            Div::make(whole.exact, exact_divisor), whole.guards};
  positions_[fuse.inner] = {cast(types_[fuse.inner], Mod::make(whole.value, divisor)),
                            Mod::make(whole.exact, exact_divisor), whole.guards};
}

Expr Coordinates::bind(const Expr& e) const {
  std::map<std::string, const Position*> axes;
  for (size_t axis = 0; axis < stage_.definition->axes.size(); ++axis) {
    axes[stage_.definition->axes[axis].name()] = &positions_[axis];
  }
  const Expr bound = replace(e, [&](const Expr& node) {
    if (const Expr offset = aligned_offset_.defined() ? aligned(node) : Expr(); offset.defined())
      return offset;
    const auto* widening = node.as<Cast>();
    const bool in_offset = node.type() == offset_type_;
    const auto* var = (widening != nullptr && in_offset ? widening->value : node).as<Variable>();
    const auto axis = var != nullptr ? axes.find(var->name) : axes.end();
    if (axis == axes.end()) return Expr();
    return in_offset ? axis->second->exact : cast(i32, axis->second->value);
  });
  const Expr whole = replace(fold_fused(bound), [&](const Expr& node) {
    for (const Position& position : positions_) {
      if (node.same_as(position.exact)) return cast(offset_type_, position.value);
    }
    return Expr();
  });
  return stage_.definition->is<Reduction>() ? with_rows_divided(whole) : whole;
}

Expr Coordinates::conjunction(const std::set<size_t>& guards) const {
  Expr all = const_true();
  for (const size_t guard : guards) all = both(all, guards_[guard]);
  return all;
}

Expr Coordinates::guard_for(const Expr& e) const {
  // A scan differs along its axes even where its terms do not.
  if (calls(e, Intrinsic::scan)) return guard(false);
  std::set<size_t> needed;
  Expr has_elements = const_true();  // reads are not checked for an empty stage
  for (size_t axis = 0; axis < stage_.definition->axes.size(); ++axis) {
    const Position& position = positions_[axis];
    if (uses(e, stage_.definition->axes[axis].name())) {
      needed.insert(position.guards.begin(), position.guards.end());
    } else {
      has_elements = both(has_elements, position.is_not_empty);
    }
  }
  return both(conjunction(needed), has_elements);
}

Expr Coordinates::guard(bool of_terms) const {
  std::set<size_t> needed;
  for (size_t guard = 0; guard < guards_.size(); ++guard) {
    if (guards_terms_[guard] == of_terms) needed.insert(guard);
  }
  return conjunction(needed);
}

int Coordinates::lanes_along(const Expr& coordinate) const {
  const auto* var = coordinate.as<Variable>();
  if (var == nullptr || stage_.level != Level::root) return 0;
  for (size_t axis = 0; axis < stage_.definition->axes.size(); ++axis) {
    const LoopData& loop = stage_.loops[axis];
    // The lanes of a reversed scan count down, so a coordinate is not its lane's number.
    if (stage_.definition->axes[axis].name() == var->name &&
        positions_[axis].value.as<Variable>() != nullptr &&
        (loop.binding == Binding::lane || loop.binding == Binding::thread_x)) {
      return static_cast<int>(constant_value(loop.extent).value_or(0));
    }
  }
  return 0;
}

Expr offset_in(const Storage& storage, const Index& index, const Variant& variant) {
  const Type type = variant.offset_type();
  Expr offset;
  for (const int axis : storage.layout) {
    const Expr coordinate = cast(type, index[axis]);
    if (variant.is_dense(storage)) {
      const Expr size = as_type(type, wide(storage.shape[axis]));
      offset = offset.defined() ? Add::make(Mul::make(offset, size), coordinate) : coordinate;
    } else if (!is_const_one(storage.shape[axis])) {
      const bool is_unit = axis == storage.layout.back() && variant.has_dense_rows(storage);
      const Expr step = is_unit ? coordinate : coordinate * cast(type, storage.stride(axis));
      offset = offset.defined() ? offset + step : step;
    }
  }
  return offset.defined() ? offset : make_zero(type);
}

}  // namespace heddle::lower
