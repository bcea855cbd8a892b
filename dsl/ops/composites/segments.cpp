// A segment's positions are cut at every multiple of 32. The whole chunks between its cuts have
// been combined by an earlier kernel, whole runs of 16 chunks by another, and runs of 16 of those
// by a third. So the thread that finishes a segment takes at most 64 terms, 60 partial results, and
// one more for each 8,192 terms. That thread's time is the tail of its kernel, which is why the
// chunks are so short. In a small call those kernels would take longer than the sums. It has none:
// there the threads of a block share the chunks of its long segments.
#include <heddle/fold.h>
#include <heddle/segments.h>

#include "dsl/graph/definitions.h"
#include "dsl/graph/placement.h"
#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/narrow_floats.h"
#include "dsl/ops/composites/operators.h"

namespace heddle {

using namespace graph;

namespace {

using ir::folded;
using State = Reducer::State;

constexpr int kLandmarkSpacing = 32;

// `terms`, with `segment` wherever they search for the owner that it is.
Values with_owner_known(const Values& terms, const Expr& search, const Expr& segment) {
  Expr all = ir::bundle_of(terms);
  const int64_t own = ir::folds_in(search).at(0).id;
  for (const ir::Fold& fold : ir::folds_in(all)) {
    const Expr twin = ir::with_fold_id(search, own, fold.id);
    all = ir::replace(all,
                      [&](const Expr& e) { return ir::graph_equal(e, twin) ? segment : Expr(); });
  }
  return ir::operands_of(all);
}

// Scalar values are too cheap to repay looking for a run in every 32 of them.
std::vector<int> fan_ins_for(const Shape& row) {
  return known_value(ir::product(row)) == 1 ? std::vector{256, 64} : std::vector{32, 16, 16};
}

Expr is_small(const Segments& segments, const Shape& row) {
  constexpr int kMostPositions = 3 << 14, kMostTerms = 1 << 23;
  return folded(segments.positions <= kMostPositions &&
                ir::product({segments.positions, ir::product(row)}) <= kMostTerms);
}

// Conditions on sizes, without the sides that are known.
Expr both(const Expr& a, const Expr& b) {
  if (known_value(a) == 0 || known_value(b) == 0) return ir::const_false();
  return ir::both(folded(a), folded(b));
}

Expr zero_unless(const Expr& condition, const Expr& count) {
  const std::optional<int64_t> holds = known_value(condition);
  return !holds ? Halide::select(condition, count, 0) : *holds != 0 ? count : 0;
}

class SegmentReduction {
 public:
  SegmentReduction(const std::string& name, const Segments& segments, const Shape& row,
                   const TracedReducer& reducer, const IndexFunction<Values>& terms,
                   const std::function<Expr(const Expr&)>& takes)
      : segments_(segments),
        row_(row),
        reducer_(reducer),
        terms_(terms),
        takes_(takes),
        fan_ins_(fan_ins_for(row)),
        identity_(reducer.identity()),
        is_small_(is_small(segments, row)) {
    const Expr longest = segments.longest.defined() ? segments.longest : segments.positions;
    int span = 1;
    for (const int fan_in : fan_ins_) {
      span *= fan_in;
      has_level_.push_back(folded(longest > 2 * span));
      const Expr is_stored = both(has_level_.back(), !is_small_);
      if (known_value(is_stored) == 0) break;
      if (levels_.empty() && !segments.keys && !uses_landmarks())
        find_long_owners(name + "_owners", is_stored);
      add_level(cat(name, "_of_", span), span, fan_in, is_stored);
    }
  }

  Values elements(const Index& index) const {
    const Index row(index.begin() + 1, index.end());
    const bool shares_chunks = known_value(has_level_[0]) != 0 && known_value(is_small_) != 0;
    const Expr is_small = known_value(is_small_)
                              ? is_small_
                              : ir::call_to(ir::Intrinsic::is_small_call, boolean, {is_small_});
    Expr begin = segments_.begin(index[0]);
    Expr count = segments_.length(index[0]);
    State state = identity_;
    for (size_t level = 0; level < levels_.size() || (level == 0 && shares_chunks); ++level) {
      const int fan_in = fan_ins_[level];
      const Expr first = (begin - 1) / fan_in + 1;
      const Expr whole =
          zero_unless(level == 0 ? both(has_level_[0], is_long(count)) : has_level_[level],
                      Halide::max((begin + count) / fan_in - first, 0));
      const Expr head = (0 - begin) % fan_in;
      const auto around_whole = [&](const Expr& k) {
        return begin + k + Halide::select(k < head, 0, whole * fan_in);
      };
      state = combined(state, level, count - whole * fan_in, around_whole, row, index[0]);
      begin = first;
      count = whole;
      if (level > 0 || !shares_chunks) continue;
      state = with_chunks(state, first, zero_unless(is_small, whole), row, index[0]);
      if (levels_.empty()) return reducer_.as_reducer().result(state);
      count = zero_unless(!is_small, whole);
    }
    const auto in_order = [&](const Expr& k) { return begin + k; };
    return reducer_.as_reducer().result(
        combined(state, levels_.size(), count, in_order, row, index[0]));
  }

 private:
  // Level 0 holds the terms, and each later one the states of whole chunks of the one before.
  State combined(const State& start, size_t level, const Expr& count,
                 const std::function<Expr(const Expr&)>& position_of, const Index& row,
                 const Expr& segment) const {
    const Expr size = level == 0 ? segments_.positions : levels_[level - 1][0].size(0);
    return fold(count, start, [&](const State& so_far, const Expr& k) {
      Index at{Halide::unsafe_promise_clamped(position_of(k), 0, size - 1)};
      at.insert(at.end(), row.begin(), row.end());
      if (level == 0) return with_term(so_far, at, segment);
      State partial;
      for (const Tensor& part : levels_[level - 1]) partial.push_back(part(at));
      return reducer_.combine(so_far, partial);
    });
  }

  // Combines chunks that no kernel has stored.
  State with_chunks(const State& start, const Expr& first, const Expr& count, const Index& row,
                    const Expr& segment) const {
    const int fan_in = fan_ins_[0];
    const Expr pieces = ir::call_to(ir::Intrinsic::pieces, i32, {count, is_small_});
    return fold(pieces, start, [&](const State& so_far, const Expr& chunk) {
      const auto in_chunk = [&](const Expr& k) { return (first + chunk) * fan_in + k; };
      return reducer_.combine(so_far, combined(identity_, 0, fan_in, in_chunk, row, segment));
    });
  }

  State with_term(const State& so_far, const Index& at, const Expr& segment) const {
    Values terms = ir::operands_of(ir::without_fp8(ir::bundle_of(terms_(at))));
    terms = with_owner_known(terms, segments_.owner(at[0]), segment);
    if (!takes_) return reducer_.combine(so_far, reducer_.enter(terms, at[0]));
    const Expr is_taken = takes_(at[0]);
    for (Expr& term : terms) term = if_then_else(is_taken, term, Halide::cast(term.type(), 0));
    State next = reducer_.combine(so_far, reducer_.enter(terms, at[0]));
    for (size_t i = 0; i < next.size(); ++i) next[i] = Halide::select(is_taken, next[i], so_far[i]);
    return next;
  }

  // A segment of a chunk or two gains nothing from them.
  Expr is_long(const Expr& length) const { return length > 2 * fan_ins_[0]; }

  // Landmarks cost a kernel, which few searches do not repay.
  bool uses_landmarks() const {
    constexpr int kManyPositions = 1 << 18;
    return segments_.landmarks && known_value(segments_.positions < kManyPositions) != 1;
  }
  Segments without_landmarks() const {
    Segments plain = segments_;
    plain.landmarks.reset();
    return plain;
  }

  // For each shortest chunk, the long segment that it lies in, or -1. One thread searches for all
  // those that take a part of the chunk's row, at any level.
  void find_long_owners(const std::string& name, const Expr& is_stored) {
    const int span = fan_ins_[0];
    const Segments plain = without_landmarks();
    const auto long_owner = [&](const Expr& chunk) {
      const auto if_long = [&](const Values& owner, const Expr&) {
        return Values{
            Halide::select(is_long_beyond(owner[0], chunk * span + (span - 1)), owner[0], -1)};
      };
      // As the state of a fold, the owner is searched for once, however often it is used.
      return fold(1, {plain.owner(chunk * span)}, if_long)[0];
    };
    long_owners_ =
        materialize(name, {folded(zero_unless(is_stored, segments_.positions / span))}, long_owner);
  }

  Expr owner_of_chunk(const Expr& position) const {
    if (uses_landmarks()) return segments_.landmarks->read_or({position / kLandmarkSpacing}, -1);
    if (!long_owners_) return without_landmarks().owner(position);
    return (*long_owners_)(
        Halide::unsafe_promise_clamped(position / fan_ins_[0], 0, long_owners_->size(0) - 1));
  }

  Expr is_long_beyond(const Expr& segment, const Expr& position) const {
    const Expr end = segments_.starts.read_or({segment + 1}, 0);
    return segment >= 0 && end > position && is_long(end - segments_.starts.read_or({segment}, 0));
  }

  Expr is_in_one_segment(const Expr& first, const Expr& last, const Expr& owner) const {
    if (long_owners_)
      return levels_.empty() ? owner >= 0 : owner >= 0 && owner == owner_of_chunk(last);
    if (!segments_.keys) return is_long_beyond(owner, last);
    const auto key = [&](const Expr& p) {
      return (*segments_.keys)(Halide::unsafe_promise_clamped(p, 0, segments_.positions - 1));
    };
    // A long segment goes on for more than half a chunk on one side of each.
    const int beyond = fan_ins_[0] / 2 + 1;
    const auto goes_to = [&](const Expr& p) {
      return segments_.keys->read_or({p}, -1) == key(last);
    };
    const Expr is_whole = key(first) == key(last) && key(last) >= 0;
    if (!levels_.empty()) return is_whole;
    return if_then_else(is_whole, goes_to(first - beyond) || goes_to(last + beyond),
                        ir::const_false());
  }

  void add_level(const std::string& name, int span, int fan_in, const Expr& is_stored) {
    Shape shape{folded(zero_unless(is_stored, segments_.positions / span))};
    shape.insert(shape.end(), row_.begin(), row_.end());
    std::vector<Destination> parts;
    for (size_t i = 0; i < identity_.size(); ++i)
      parts.push_back({i == 0 ? name : cat(name, "_", i), shape});
    const auto entries = [&](const Index& i) {
      const Expr owner = owner_of_chunk(i[0] * span);
      const Expr is_needed = is_in_one_segment(i[0] * span, i[0] * span + (span - 1), owner);
      const auto in_chunk = [&](const Expr& k) { return i[0] * fan_in + k; };
      std::vector<Placed> placed;
      for (const Expr& value :
           combined(identity_, levels_.size(), Halide::select(is_needed, fan_in, 0), in_chunk,
                    {i.begin() + 1, i.end()}, owner)) {
        placed.push_back({is_needed, i, value});
      }
      return placed;
    };
    levels_.push_back(place_all(parts, shape, entries));
  }

  const Segments& segments_;
  const Shape& row_;
  const TracedReducer& reducer_;
  const IndexFunction<Values>& terms_;
  const std::function<Expr(const Expr&)>& takes_;
  std::vector<int> fan_ins_;
  State identity_;
  Expr is_small_;
  std::optional<Tensor> long_owners_;        // unless there are keys or landmarks
  std::vector<Expr> has_level_;              // whether a segment can be long enough for it
  std::vector<std::vector<Tensor>> levels_;  // a tensor for each value of the state
};

Expr start_at(const Segments& segments, const Expr& boundary) {
  const Expr start = segments.starts(Halide::unsafe_promise_clamped(boundary, 0, segments.size));
  return Halide::clamp(start, 0, segments.positions);
}

}  // namespace

Expr Segments::exists(const Expr& segment) const {
  return count ? segment < (*count)() : Halide::cast(boolean, 1);
}

Expr Segments::begin(const Expr& segment) const {
  return if_then_else(exists(segment), start_at(*this, segment), 0);
}

Expr Segments::length(const Expr& segment) const {
  const Expr end = if_then_else(exists(segment), start_at(*this, segment + 1), 0);
  return Halide::max(end - begin(segment), 0);
}

Expr Segments::owner(const Expr& position) const {
  if (landmarks) {
    const Expr before = position / kLandmarkSpacing;
    const Expr first = Halide::clamp(
        landmarks->read_or({before}, Halide::select(position < 0, -1, size)), -1, size);
    const Expr last = Halide::clamp(
        landmarks->read_or({before + 1}, Halide::select(position < 0, -1, size)), first, size);
    return first + partition_point(last - first, [&](const Expr& k) {
             return start_at(*this, first + 1 + k) <= position;
           });
  }
  const Expr known = count ? Halide::clamp((*count)(), 0, size) : size;
  // Segments of one length are common, and then this is right.
  const Expr guess = Halide::cast(i64, position) * size / Halide::max(ir::wide(positions), 1);
  const auto has_begun = [&](const Expr& boundary) {
    return start_at(*this, boundary) <= position;
  };
  const Expr found = partition_point(known + 1, has_begun, Halide::cast(i32, guess) + 1) - 1;
  return count ? Halide::select(found < known, found, size) : found;
}

Tensor Segments::firsts() const {
  const auto entry = [&](const Expr& segment) {
    const Expr is_boundary = count ? segment <= (*count)() : ir::const_true();
    // Of the empty segments that start at one place, only the last stores there.
    const Expr start = if_then_else(is_boundary, start_at(*this, segment), 0);
    const Expr is_last = if_then_else(segment < size && exists(segment), length(segment) > 0, true);
    return Placed{is_boundary && is_last, {start}, ir::const_true()};
  };
  return detail::unnamed(place("firsts", {positions}, {size + 1}, entry, 0));
}

Segments segments_of(const std::string& name, const Tensor& offsets, const Expr& positions,
                     bool includes_last) {
  if (offsets.rank() != 1 || (offsets.type() != i32 && offsets.type() != i64)) {
    refuse(name, ": ", offsets.name(), " must be i32 or i64 of rank 1, not ",
           type_name(offsets.type()), " of rank ", offsets.rank());
  }
  const Expr given = offsets.size(0);
  const Expr end = ir::wide(positions);
  const Requirement has_last{
      given >= (includes_last ? 1 : 0),
      cat(name, ": ", offsets.name(), " is empty, so it has no last offset")};
  const Tensor wide =
      compute(offsets.name(), {given}, [&](const Expr& s) { return Halide::cast(i64, offsets(s)); },
              {}, {has_last});
  const Expr size = includes_last ? folded(given - 1) : given;
  const auto start = [&](const Expr& s) {
    const Expr own = wide.read_or({s}, end);
    const Expr before = wide.read_or({s - 1}, 0);
    const std::string holds = cat(name, ": ", offsets.name(), " holds {} at position {}, ");
    const Expr is_inside = check_data(own <= end, holds + "past the end, {}", {own, s, end});
    const Expr rises = check_data(own >= before || s == given,
                                  holds + "which runs backwards from {}", {own, s, before});
    return Halide::cast(i32, Halide::select(is_inside && rises, Halide::max(own, 0), end));
  };
  Segments segments{size, folded(Halide::cast(i32, positions)),
                    materialize(name + "_starts", {size + 1}, start)};
  segments.landmarks =
      materialize(name + "_landmarks", {folded(segments.positions / kLandmarkSpacing + 1)},
                  [&](const Expr& k) { return segments.owner(k * kLandmarkSpacing); });
  return segments;
}

std::vector<Tensor> reduce_segments(const std::string& name, const Segments& segments,
                                    const Shape& row, const TupleReducer& reducer,
                                    const IndexFunction<Values>& terms,
                                    const std::function<Expr(const Expr&)>& takes) {
  check_arity(terms.arity(), row.size() + 1, name);
  if (segments.starts.type() != i32 || segments.starts.rank() != 1)
    refuse(name, ": the starts of segments are i32, of rank 1");
  check_name(name);
  if (!reducer.is_commutative)
    refuse(name, ": a reduction reorders its terms, so its reducer must commute");
  const std::vector<Halide::Var> axes(row.size() + 1);
  const Values sample =
      rethrowing_halide_errors(name, [&] { return terms({axes.begin(), axes.end()}); });
  const auto op = std::make_shared<ops::ReduceSegments>(
      segments, TracedReducer(name, reducer, checked_types(sample, name)));
  const SegmentReduction reduction(name, segments, row, op->reducer, terms, takes);
  Shape shape{segments.size};
  shape.insert(shape.end(), row.begin(), row.end());
  const Requirement fits{segments.starts.size(0) == segments.size + 1,
                         cat(name, ": {} segments need one start more, but there are {}"),
                         {segments.size, segments.starts.size(0)}};
  std::vector<Tensor> results = compute_all(make_output(name, shape, {}, {fits}), shape,
                                            [&](const Index& i) { return reduction.elements(i); });
  op->axes = axes;
  op->term = ir::as_one(sample);
  if (takes) op->takes = takes(axes[0]);
  op->inputs = tensors_in({op->term, op->takes, segments.length(axes[0])});
  record(op, results);
  return results;
}

Tensor reduce_segments(const std::string& name, const Segments& segments, const Shape& row,
                       const Reducer& reducer, const IndexFunction<Expr>& term,
                       const std::function<Expr(const Expr&)>& takes) {
  return reduce_segments(name, segments, row, as_tuple(reducer, name),
                         as_list(term, row.size() + 1, name), takes)[0];
}

}  // namespace heddle
