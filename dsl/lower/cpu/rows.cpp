#include "dsl/lower/cpu/rows.h"

#include <algorithm>
#include <array>

#include "dsl/ir/host_values.h"
#include "dsl/lower/cpu/cpu.h"
#include "dsl/lower/cpu/vectors.h"
#include "dsl/stages/limit_inlining.h"

namespace heddle::lower {
namespace {

constexpr int kLeastLanes = 4;
// Wide vectors suit memory, but a long point would spill them and be slow to compile. A fold goes
// through its rows once for each vector, so it takes whole cache lines of them.
struct Width {
  int most_operations, lanes, lanes_of_folds;
};
constexpr std::array kWidths{Width{64, 32, kMostLanes}, Width{128, 32, 32}, Width{320, 16, 16},
                             Width{INT32_MAX, 8, 8}};
constexpr int kLanesOfGathers = 16;
// A point of so few operations takes a row of so few columns faster one by one than in pieces.
constexpr int kFewOperations = 4, kFewColumns = 24;
constexpr int kMostWrittenOut = 64;  // operations of a point, those that its columns share included
constexpr int kColumnsOfShortPieces = 16;

int lanes_for(const Vectors& vectors) {
  const Width& width = *std::find_if(kWidths.begin(), kWidths.end(), [&](const Width& each) {
    return vectors.operations() <= each.most_operations;
  });
  if (vectors.has_gathers()) return std::min(width.lanes, kLanesOfGathers);
  return vectors.has_folds() ? width.lanes_of_folds : width.lanes;
}

Stmt at_column(const Expr& column, const Stmt& body) {
  return LetStmt::make(kColumn, column,
                       LetStmt::make(kNarrowColumn, cast(i32, variable(kColumn, i64)), body));
}

Stmt one_by_one(const Expr& begin, const Expr& end, const Point& point) {
  return counted(begin, end, [&](const Expr& c) { return at_column(c, performed(point)); });
}

// A whole short row, with no loop. What depends on the column alone is then computed once a tile.
Stmt written_out(const Expr& extent, const Point& point) {
  Stmt rest = Evaluate::make(0);
  for (int64_t column = constant_value(extent).value_or(kFewColumns); column-- > 0;) {
    const Stmt own = at_column(Expr(column), performed(point));
    rest = IfThenElse::make(Expr(column) < extent, Block::make(own, rest));
  }
  return rest;
}

// Takes `length` columns from kColumn on.
Stmt in_vectors(Vectors& vectors, int lanes, const Expr& length, bool has_whole, bool has_rest) {
  Steps steps;
  // Masks are slow, so the last vector rather steps back over columns that are done.
  const bool steps_back = has_whole && has_rest && vectors.may_repeat();
  const Expr wholes = !has_whole   ? wide(0)
                      : steps_back ? select(length < lanes, wide(0), (length + (lanes - 1)) / lanes)
                                   : length / lanes;
  const auto whole = [&](const Expr& k) {
    const Expr step = steps_back ? min(k * lanes, length - lanes) : k * lanes;
    return performed(vectors.at(step, lanes, const_true(lanes)));
  };
  if (has_whole) steps.add(counted(0, wholes, whole));
  if (has_rest) {
    const Expr done = steps.let(fresh_name("done"), wholes * lanes), left = length - done;
    const Expr is_active = Ramp::make(0, 1, lanes) < spread(cast(i32, left), lanes);
    steps.add(IfThenElse::make(left > 0, performed(vectors.at(done, lanes, is_active))));
  }
  const Expr has_work = vectors.has_work();
  return vectors.with_flat_values(IfThenElse::make(has_work, steps.nested()));
}

// Halide has no `while`. The first round of this does for a row that only comparisons cut.
Stmt piece_by_piece(const Row& row, int usual, const std::function<Stmt(const Stmt&)>& piece_then,
                    const Expr& length) {
  const std::string next = fresh_name("next");
  const Expr start = make_load(i64, next, 0);
  const Stmt piece = piece_then(make_store(next, variable(kColumn, i64) + length, 0));
  const Stmt rounds = counted(0, 3, [&](const Expr& round) {
    const Expr left = row.end - start;
    const Expr most =
        select(round == 0, min(left, usual), round == 1, left / kColumnsOfShortPieces, left);
    return counted(0, most, [&](const Expr&) {
      return IfThenElse::make(start < row.end, at_column(start, piece));
    });
  });
  return Allocate::make(next, i64, MemoryType::Stack, {1}, const_true(),
                        Block::make(make_store(next, wide(row.begin), 0), rounds));
}

}  // namespace

RowCode along(const Row& row, const Point& point, const Variant& variant) {
  const std::optional<int64_t> extent = constant_value(row.extent);
  std::optional<Vectors> vectors;
  if (!row.is_in_order && extent.value_or(kLeastLanes) >= kLeastLanes)
    vectors.emplace(point, !variant.kind().dense_inputs);
  if (!vectors || !vectors->pay()) return {one_by_one(row.begin, row.end, point)};

  vectors->look_ahead({&variant, row.extent, row.next_loop});
  int lanes = lanes_for(*vectors);
  if (extent < lanes && extent) lanes = next_power_of_two(*extent);
  const Values& limits = vectors->limits();
  const bool has_whole = extent.value_or(lanes) >= lanes;
  const bool has_rest = !limits.empty() || extent.value_or(1) % lanes != 0;

  const Expr column = variable(kColumn, i64);
  const std::string length_name = fresh_name("length");
  const Expr length = variable(length_name, i64);
  const auto piece_then = [&](const Stmt& rest) {
    Expr most = row.end - column;
    const Expr& are_dense = vectors->are_dense();
    for (const Expr& limit : limits) most = min(most, limit);
    const bool is_sure = is_const_one(are_dense);
    Steps steps;
    const Values values = evaluated({most, are_dense}, steps);
    steps.let(length_name, values[0]);
    const Stmt fast = in_vectors(*vectors, lanes, length, has_whole, has_rest);
    const Expr first = steps.let(fresh_name("first"), column);
    steps.add(is_sure
                  ? fast
                  : IfThenElse::make(values[1], fast, one_by_one(first, first + length, point)));
    steps.add(rest);
    return steps.nested();
  };
  if (limits.empty()) {
    const Stmt piece = at_column(wide(row.begin), piece_then(Evaluate::make(0)));
    return {IfThenElse::make(row.begin < row.end, piece), lanes};
  }
  const Stmt pieces = piece_by_piece(row, static_cast<int>(limits.size()) + 1, piece_then, length);
  const Expr is_short = folded(row.extent <= kFewColumns);
  if (vectors->operations() > kFewOperations || is_const_zero(is_short)) return {pieces, lanes};
  const bool is_small =
      !vectors->has_folds() && operations_in(as_expression(point)) <= kMostWrittenOut;
  const Stmt plainly =
      is_small ? written_out(row.extent, point) : one_by_one(row.begin, row.end, point);
  if (is_const_one(is_short)) return {plainly};
  return {IfThenElse::make(is_short, plainly, pieces), lanes};
}

Stmt in_lanes(int lanes, const Point& point) {
  if (lanes == 1) return performed(point);
  Vectors vectors(point, false);
  return vectors.with_flat_values(performed(vectors.at(wide(0), lanes, const_true(lanes))));
}

}  // namespace heddle::lower
