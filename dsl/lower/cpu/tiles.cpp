// A tile is some columns of the innermost axis, in some rows of one other axis, and a task is a run
// of tiles. A long reduction is cut into parts, whose states a second kernel combines. The parts
// depend on the number of terms alone, so neither threads nor other elements change a result.
#include "dsl/lower/cpu/tiles.h"

#include <algorithm>

#include "dsl/lower/cpu/rows.h"
#include "dsl/lower/halide/coordinates.h"
#include "dsl/support/picked.h"

namespace heddle::lower {
namespace {

constexpr int kColumnsPerTile = 1 << 14;
constexpr int kSideOfTransposedTile = 64;
// Where the innermost axis is one of elements, a tile keeps the states of its columns in L1.
constexpr int kStateBytesPerTile = 1 << 14, kColumnsOfScans = 1024;
constexpr int kTermsPerPartOfRow = 1 << 16, kTermsPerPartOfColumn = 256;
constexpr int kCostOfFolds = 16;  // in points, since their counts are not known
constexpr int kLongestRun = 1 << 30;

bool has(const std::vector<int>& axes, int axis) {
  return std::count(axes.begin(), axes.end(), axis) > 0;
}

bool is_same_size(const Expr& a, const Expr& b) {
  const auto bare = [](const Expr& size) {
    return rewrite(folded(size), [](const Expr& e) {
      const auto* var = e.as<Variable>();
      return var != nullptr ? variable(var->name, var->type) : Expr();
    });
  };
  return graph_equal(bare(wide(a)), bare(wide(b)));
}

// Whether the axes appear only in the offsets of tensors in which `outer` follows `inner`. Then
// `inner` may run on past its end, through all the values of `outer`.
bool are_adjacent(const Expr& code, const Shape& domain, int outer, int inner) {
  const auto is_axis = [](const Expr& e, int axis) {
    return equal(e, cast(i64, axis_variable(axis)));
  };
  const ExprRule without_pairs = [&](const Expr& e) {
    const auto* sum = e.as<Add>();
    const auto* rows = sum != nullptr ? sum->a.as<Mul>() : nullptr;
    if (rows == nullptr || !is_axis(sum->b, inner) || !is_same_size(rows->b, domain[inner]))
      return Expr();
    if (is_axis(rows->a, outer)) return wide(0);
    const auto* before = rows->a.as<Add>();
    return before != nullptr && is_axis(before->b, outer) ? replace(before->a, without_pairs)
                                                          : Expr();
  };
  const Expr rest = replace(code, without_pairs);
  const auto is_used = [&](int axis) {
    return uses(rest, axis_variable(axis).as<Variable>()->name);
  };
  return !is_used(outer) && !is_used(inner);
}

class Tiles {
 public:
  Tiles(Work work, Variant& variant, std::string name)
      : work_(std::move(work)), variant_(variant), name_(std::move(name)) {
    if (work_.innermost < 0) {
      work_.elements = {work_.innermost = 0};
      work_.domain = {wide(1)};
    }
    extents_ = work_.domain;
    is_along_sequence_ = has(work_.sequence, work_.innermost);
  }

  // Has each part store its state instead, if there are several, and returns the rest of the work.
  std::optional<Work> cut_into_parts() {
    const std::vector<int>& terms = work_.sequence;
    if (!work_.reducer || terms.empty()) return std::nullopt;
    const int per_part = is_along_sequence_ ? kTermsPerPartOfRow : kTermsPerPartOfColumn;
    const Expr is_long = folded(product(extents_of(terms)) > per_part);
    if (is_const_zero(is_long)) return std::nullopt;

    Work rest = work_;
    const int rank = static_cast<int>(work_.elements.size());
    rest.domain.resize(rank);
    rest.sequence = {rank};
    rest.innermost = rank > 0 ? rest.elements.back() : rank;
    fuse();
    const Expr inner = product(extents_of({terms.begin() + 1, terms.end()}));
    terms_per_part_ = folded(max(per_part / max(inner, 1), 1));
    parts_ = folded(max(ceil_div(extents_[terms[0]], terms_per_part_), 1));
    rest.domain.push_back(parts_);
    is_cut_ = folded(parts_ > 1);

    Storage partial{"", i32, rest.domain, rest.elements};
    partial.layout.insert(partial.layout.begin(), rank);
    Index index;
    for (int axis = 0; axis <= rank; ++axis) index.push_back(axis_variable(axis));
    const Expr read_at = offset_in(partial, index, variant_);
    index.back() = variable(kPart, i64);
    Values parts;
    for (const Expr& value : work_.state_at(variable(kSlot, i64))) {
      const Type type = value.type().is_bool() ? Type(u8) : value.type();
      const std::string buffer = cat(name_, ".parts", parts.size());
      variant_.allocate(buffer,
                        select(is_cut_, product({product(rest.domain), type.bytes()}), wide(0)));
      keeping_.push_back(
          {buffer, offset_in(partial, index, variant_), const_true(), cast(type, value)});
      parts.push_back(load_call(value.type(), buffer, read_at, const_true()));
    }
    rest.step = rest.combining(parts);
    return rest;
  }

  const Expr& is_cut() const { return is_cut_; }

  CpuKernel kernel() {
    fuse();
    choose_tile();
    Shape grid = grid_;
    grid.push_back(parts_);
    const Expr tiles = on_host("tiles", product(grid));
    const Expr fill = max(kPointsPerTask / max(points_per_tile(), 1), 1);
    const Expr per_task = on_host("tiles_per_task", work_.is_serial ? max(tiles, 1) : fill);
    const Expr first = variable(kTaskOnCpu, i64) * per_task;
    Stmt body = counted(first, first + min(per_task, tiles - first),
                        [&](const Expr& tile) { return tile_at(tile); });
    for (const Write& array : work_.start) {
      body = Allocate::make(array.buffer, array.value.type(), MemoryType::Stack, {slots_},
                            const_true(), body);
    }
    return {LetStmt::make(kLane, wide(0), body), ceil_div(tiles, per_task)};
  }

 private:
  static constexpr const char* kPart = "cpu.part";
  static constexpr const char* kFirstColumn = "cpu.first_column";

  Shape extents_of(const std::vector<int>& axes) const { return picked(extents_, axes); }

  Expr on_host(const std::string& what, const Expr& value) {
    Expr known = wide(folded(value));
    if (is_const(known)) return known;
    const std::string name = cat(name_, ".", what);
    variant_.host().define(name, known);
    return variable(name, i64);
  }

  // Makes the innermost loop as long as it can be.
  void fuse() {
    if (std::exchange(is_fused_, true)) return;
    const Expr code = bundle_of(
        {as_expression(work_.start), as_expression(work_.step), as_expression(work_.finish)});
    std::vector<int>& axes = is_along_sequence_ ? work_.sequence : work_.elements;
    for (int inner = work_.innermost; axes.size() > 1;) {
      const int outer = axes[axes.size() - 2];
      if (!are_adjacent(code, work_.domain, outer, inner)) return;
      extents_[work_.innermost] = product({extents_[outer], extents_[work_.innermost]});
      axes.erase(axes.end() - 2);
      fused_.push_back(inner = outer);
    }
  }

  void choose_tile() {
    sides_.assign(extents_.size(), wide(1));
    const bool transposes = has(work_.elements, work_.across);
    int columns = transposes ? kSideOfTransposedTile : kColumnsPerTile;
    if (!is_along_sequence_ && !work_.start.empty()) {
      int bytes = 0;
      for (const Write& array : work_.start) bytes += array.value.type().bytes();
      columns = std::max(kStateBytesPerTile / next_power_of_two(bytes), kMostLanes);
      slots_ = columns = work_.is_ordered ? std::min(columns, kColumnsOfScans) : columns;
    }
    if (!is_along_sequence_) sides_[work_.innermost] = wide(columns);
    for (const int axis : work_.elements) row_axis_ = axis != work_.innermost ? axis : row_axis_;
    if (transposes) row_axis_ = work_.across;
    if (row_axis_ >= 0) {
      const Expr rows = max(kPointsPerTask / max(points_per_tile(), 1), 1);
      sides_[row_axis_] = on_host("rows", transposes ? kSideOfTransposedTile : rows);
    }
    for (const int axis : work_.elements)
      grid_.push_back(on_host(cat("tiles", axis), ceil_div(extents_[axis], sides_[axis])));
    parts_ = on_host("parts", parts_);
  }

  Expr points_per_tile() const {
    Shape factors{calls(as_expression(work_.step), Intrinsic::fold) ? kCostOfFolds : 1};
    for (const int axis : work_.elements) {
      if (!is_const_one(sides_[axis])) factors.push_back(min(sides_[axis], extents_[axis]));
    }
    for (const int axis : work_.sequence) {
      const bool is_cut = terms_per_part_.defined() && axis == work_.sequence[0];
      factors.push_back(is_cut ? min(terms_per_part_, extents_[axis]) : extents_[axis]);
    }
    return product(factors);
  }

  Stmt tile_at(const Expr& tile) {
    Steps steps;
    Expr rest = cast(u64, tile);
    const auto next_digit = [&](const Expr& count, bool is_last) {
      if (is_const_one(count)) return wide(0);
      const Expr digit = is_last ? rest : rest % cast(u64, count);
      if (!is_last) rest = steps.let(fresh_name("rest"), rest / cast(u64, count));
      return cast(i64, digit);
    };
    Shape begins(extents_.size());
    for (size_t i = grid_.size(); i-- > 0;) {
      const int axis = work_.elements[i];
      const Expr digit = next_digit(grid_[i], i == 0 && is_const_one(parts_));
      begins[axis] = steps.let(fresh_name("begin"), digit * sides_[axis]);
      if (axis != work_.innermost) steps.let(name_of_axis(axis), cast(i32, begins[axis]));
    }
    steps.let(kPart, next_digit(parts_, true));
    for (const int axis : fused_) steps.let(name_of_axis(axis), 0);
    const auto end_of = [&](int axis) { return min(begins[axis] + sides_[axis], extents_[axis]); };
    Stmt body = is_along_sequence_ ? one_element()
                                   : elements(begins[work_.innermost], end_of(work_.innermost));
    if (row_axis_ >= 0) body = over(row_axis_, begins[row_axis_], end_of(row_axis_), body);
    steps.add(body);
    return steps.nested();
  }

  static std::string name_of_axis(int axis) { return axis_variable(axis).as<Variable>()->name; }

  static Stmt over(int axis, const Expr& begin, const Expr& end, const Stmt& body) {
    return counted(begin, end, [&](const Expr& i) {
      return LetStmt::make(name_of_axis(axis), cast(i32, i), body);
    });
  }

  std::pair<Expr, Expr> range_of(int axis) const {
    if (!terms_per_part_.defined() || axis != work_.sequence[0]) return {wide(0), extents_[axis]};
    const Expr begin = variable(kPart, i64) * terms_per_part_;
    return {begin, min(begin + terms_per_part_, extents_[axis])};
  }

  Stmt over_sequence(Stmt body) const {
    for (auto axis = work_.sequence.rbegin(); axis != work_.sequence.rend(); ++axis) {
      const auto [begin, end] = range_of(*axis);
      if (*axis != work_.innermost) body = over(*axis, begin, end, body);
    }
    return body;
  }

  Point in_columns(const Point& point) const {
    const Expr column = variable(kColumn, i64), axis = axis_variable(work_.innermost);
    const Expr wide_axis = cast(i64, axis), slot = variable(kSlot, i64);
    const Expr own_slot =
        is_along_sequence_ ? variable(kLane, i64) : column - variable(kFirstColumn, i64);
    return with_expression(point, replace(as_expression(point), [&](const Expr& e) {
                             if (e.as<Cast>() != nullptr)
                               return equal(e, wide_axis) ? column : Expr();
                             if (e.as<Variable>() == nullptr) return Expr();
                             if (equal(e, slot)) return own_slot;
                             return equal(e, axis) ? variable(kNarrowColumn) : Expr();
                           }));
  }

  RowCode row_of(const Point& point, const Expr& begin, const Expr& end) const {
    if (point.empty()) return {Evaluate::make(0)};
    int around = row_axis_;
    for (const int axis : work_.sequence) {
      if (&point == &work_.step && axis != work_.innermost) around = axis;
    }
    return along({begin, end, extents_[work_.innermost], is_along_sequence_ && work_.is_ordered,
                  around >= 0 ? axis_variable(around) : Expr()},
                 in_columns(point), variant_);
  }

  Stmt finishing(const std::function<Stmt(const Point&)>& code_of) const {
    if (is_const(is_cut_)) return code_of(is_const_one(is_cut_) ? keeping_ : work_.finish);
    return IfThenElse::make(parts_ > 1, code_of(keeping_), code_of(work_.finish));
  }

  Stmt elements(const Expr& begin, const Expr& end) const {
    const auto code_of = [&](const Point& point) { return row_of(point, begin, end).loop; };
    return LetStmt::make(
        kFirstColumn, begin,
        sequence({code_of(work_.start), over_sequence(code_of(work_.step)), finishing(code_of)}));
  }

  // Each lane has a state of its own, and those are combined by halves.
  Stmt one_element() const {
    const auto [begin, end] = range_of(work_.innermost);
    int lanes = 1;
    const auto run = [&](const Expr& from, const Expr& to) {
      const RowCode code = row_of(work_.step, from, to);
      lanes = code.lanes;
      return code.loop;
    };
    const bool may_be_long = !fused_.empty() && is_const_zero(begin);
    const Stmt terms = !may_be_long
                           ? run(begin, end)
                           : counted(0, ceil_div(end, kLongestRun), [&, end = end](const Expr& k) {
                               return run(k * kLongestRun, min((k + 1) * kLongestRun, end));
                             });
    Steps steps;
    steps.add(in_lanes(lanes, in_columns(work_.start)));
    steps.add(over_sequence(terms));
    for (int half = lanes / 2; half > 0; half /= 2) {
      const Values others = work_.state_at(variable(kSlot, i64) + half);
      steps.add(in_lanes(half, in_columns(work_.combining(others))));
    }
    steps.add(finishing([&](const Point& point) { return performed(in_columns(point)); }));
    return steps.nested();
  }

  Work work_;
  Variant& variant_;
  std::string name_;
  bool is_along_sequence_ = false, is_fused_ = false;
  Shape extents_, sides_;  // of each axis: in all, and in a tile
  Shape grid_;             // the tiles along each axis of elements
  std::vector<int> fused_;
  int row_axis_ = -1, slots_ = kMostLanes;
  Expr parts_ = wide(1), terms_per_part_, is_cut_ = const_false();
  Point keeping_;  // stores the state of a part
};

}  // namespace

std::vector<CpuKernel> in_tiles(const Work& work, Variant& variant, const std::string& name) {
  Tiles tiles(work, variant, name);
  const std::optional<Work> rest = tiles.cut_into_parts();
  std::vector<CpuKernel> kernels{tiles.kernel()};
  if (!rest) return kernels;
  CpuKernel& second = kernels.emplace_back(Tiles(*rest, variant, name + ".rest").kernel());
  // A kernel is compiled only when it first has a task.
  second.tasks = folded(select(tiles.is_cut(), second.tasks, wide(0)));
  return kernels;
}

}  // namespace heddle::lower
