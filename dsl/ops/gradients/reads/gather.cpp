#include "dsl/ops/gradients/reads/gather.h"

#include <heddle/scan.h>

#include <algorithm>

#include "dsl/graph/reads.h"
#include "dsl/ir/host_values.h"
#include "dsl/ops/gradients/reads/inverse.h"
#include "dsl/ops/gradients/reads/linear.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

// Enough for two axes that are each clamped or reflected.
constexpr size_t kMostPieces = 16;
// A map of so few taps can be inlined in any number of readers, where a reduction would be stored.
constexpr int64_t kMostWrittenOut = 16;
constexpr int64_t kLeastTermsOfASample = 1024;

Share at_point(Share share, const Domain& axes, const Index& point) {
  share.index = at_point(share.index, axes, point);
  share.seed.gradient = changed(share.seed.gradient,
                                [&](const Expr& all) { return at_point({all}, axes, point)[0]; });
  return share;
}

// A summed axis that a condition confines to a few places, as at a clamped edge, keeps only those.
void confine(Share& share, size_t which) {
  const Axis axis = share.domain[which];
  Expr first = make_zero(i64), last = cast(i64, axis.extent) - 1;
  for (const Condition& condition : share.seed.gradient.guard) {
    const Expr excess =
        may_wrap(condition.holds, share.domain) ? Expr() : excess_of(condition.holds);
    std::optional<Linear> sum = excess.defined() ? Linear::of(excess, share.domain) : std::nullopt;
    if (!sum) continue;
    auto& terms = sum->terms;
    const auto own = std::find_if(terms.begin(), terms.end(), [&](const Linear::Term& term) {
      return term.axis.var.same_as(axis.var);
    });
    const auto is_constant = [](const Linear::Term& term) { return term.multiple.is_constant(); };
    if (own == terms.end() || !own->multiple.is_unit() ||
        !std::all_of(terms.begin(), terms.end(), is_constant))
      continue;
    const bool rises = own->multiple.constant > 0;
    terms.erase(own);
    const Expr bound = rises ? 0 - sum->greatest() : sum->greatest();
    Expr& end = rises ? first : last;
    if (decided(rises ? bound <= end : bound >= end, share.domain) != true) end = bound;
  }
  const std::optional<int64_t> count = constant_in(last - first + 1);
  if (!count || *count >= known_value(axis.extent).value_or(INT32_MAX)) return;
  const Axis shorter{Halide::Var(), static_cast<int>(std::max<int64_t>(*count, 0))};
  const Expr place = shorter.var + folded(cast(i32, first));
  share = at_point(share, {axis}, {place});
  share.domain[which] = shorter;
  Guard& guard = share.seed.gradient.guard;
  guard.insert(guard.begin(), {place >= 0 && place < axis.extent, true});
}

// The innermost select, min or max of coordinates in the index.
Expr choice_in(const Share& share) {
  Expr found;
  for (const Expr& coordinate : share.index) {
    if (!is_index_arithmetic(coordinate)) continue;
    rewrite(coordinate, [&](const Expr& e) {
      const bool chooses =
          e.as<Min>() != nullptr || e.as<Max>() != nullptr || operands_of(e).size() == 3;
      if (!found.defined() && chooses && !e.type().is_bool() && moves_with(e, share.domain))
        found = e;
      return Expr();
    });
  }
  return found;
}

// Shares with no such choices, which together make this one. False if they would be too many.
bool add_pieces(const Share& share, std::vector<Share>& pieces) {
  const Expr choice = choice_in(share);
  if (!choice.defined()) {
    pieces.push_back(share);
    return pieces.size() <= kMostPieces;
  }
  Values v = operands_of(choice);
  if (v.size() == 2) v.insert(v.begin(), choice.as<Min>() != nullptr ? v[0] <= v[1] : v[0] >= v[1]);
  for (const bool is_taken : {true, false}) {
    Share piece = share;
    for (Expr& coordinate : piece.index) {
      coordinate = replace(coordinate, [&](const Expr& e) {
        return graph_equal(e, choice) ? v[is_taken ? 1 : 2] : Expr();
      });
    }
    Guard& guard = piece.seed.gradient.guard;
    guard.insert(guard.begin(), {is_taken ? v[0] : !v[0], true});
    const std::optional<Share> left = tidied(piece);
    if (left && !add_pieces(*left, pieces)) return false;
  }
  return true;
}

// In row-major order. The extents are constants.
std::vector<Index> points_of(const Domain& taps) {
  std::vector<Index> points;
  for (int tap = 0; tap < known_value(product(extents_of(taps))); ++tap) {
    for (Expr& coordinate : points.emplace_back(unravel(tap, extents_of(taps))))
      coordinate = simplify(without_promises(coordinate));
  }
  return points;
}

// Whether the outermost of all the axes is a batch that is summed, and has samples of many terms.
bool has_long_samples(const Domain& all, const Domain& kept, const Domain& summed) {
  if (kept.empty() || kept.size() == HEDDLE_MAX_RANK || summed.size() < 2 ||
      axis_of(summed[0].var, all) != 0)
    return false;
  const std::optional<int64_t> terms =
      known_value(product(extents_of({summed.begin() + 1, summed.end()})));
  return terms ? *terms >= kLeastTermsOfASample
               : axis_of(summed[1].var, all) > axis_of(kept[0].var, all);
}

// A sum of each term, as expressions of `kept`. Each long sample is summed by itself first: its
// terms are then whole rows, and share a pass with the sums for that sample's own statistics.
Values sums_of(const std::string& name, const Domain& all, const Domain& kept, const Domain& summed,
               const Values& terms) {
  const auto at_once = [](const std::string& name, const Domain& kept, const Domain& summed,
                          const Values& terms) {
    return graph::elements_at(terms.size() == 1
                                  ? std::vector{sum_over(name, kept, summed, terms[0])}
                                  : sums_over(name, kept, summed, terms),
                              coordinates_of(kept));
  };
  if (!has_long_samples(all, kept, summed)) return at_once(name, kept, summed, terms);
  const Domain batch{summed[0]}, sample(summed.begin() + 1, summed.end());
  return at_once(name, kept, batch, at_once(name + "_each", joined(batch, kept), sample, terms));
}

// The sum over `summed`, as an expression of `kept`. A short axis that only shifts what is summed,
// as a filter's taps do, gets a sum for each of its places in one pass, so that they share loads.
Expr sums_at(const std::string& name, const Domain& all, const Domain& kept, const Domain& summed,
             const Expr& term) {
  const auto shifts = [&](const Axis& axis) {
    for (const graph::Read& read : graph::reads_in(term)) {
      for (const Expr& at : read.index) {
        if (moves_with(at, axis) && moves_with(at, summed)) return true;
      }
    }
    return false;
  };
  Domain taps, others, other_taps;
  int64_t room = kMostWrittenOut;
  for (auto axis = kept.rbegin(); axis != kept.rend(); ++axis) {
    const int64_t extent = known_value(axis->extent).value_or(0);
    Domain& part = extent < 1 || !shifts(*axis) ? others : extent <= room ? taps : other_taps;
    part.insert(part.begin(), *axis);
    if (&part == &taps) room /= extent;
  }
  if (taps.empty()) return sums_of(name, all, kept, summed, {term})[0];

  others = joined(other_taps, others);
  Values terms;
  for (const Index& point : points_of(taps)) terms.push_back(at_point({term}, taps, point)[0]);
  const Values sums = sums_of(name, all, others, summed, terms);
  const Expr tap = cast(i32, row_major_position(coordinates_of(taps), extents_of(taps)));
  Expr own = sums[0];
  for (int at = 1; at < static_cast<int>(sums.size()); ++at) own = select(tap == at, sums[at], own);
  return own;
}

// The sum over the points of `taps`.
Expr written_out(const Guarded& term, const Domain& taps, const Domain& target) {
  Expr sum;
  for (const Index& point : points_of(taps)) {
    const Guarded own = changed(term, [&](const Expr& e) { return at_point({e}, taps, point)[0]; });
    const std::optional<Guard> guard = tidied(own.guard, target);
    if (!guard) continue;
    const Expr value = or_zero({*guard, own.value});
    sum = sum.defined() ? sum + value : value;
  }
  return sum.defined() ? sum : make_zero(term.value.type());
}

bool add_gathered(const std::string& name, const Share& share, const Domain& target,
                  const Layout& layout, Gathered& all) {
  const std::optional<Inverse> inverse =
      inverse_of(share.reader, share.index, share.domain, target);
  if (!inverse) return false;
  all.requirements.insert(all.requirements.end(), inverse->requirements.begin(),
                          inverse->requirements.end());
  Guarded term = at_point(share, share.domain, inverse->point).seed.gradient;
  const auto guard = tidied(nested(nested(inverse->in_range, term.guard), inverse->matches),
                            joined(target, inverse->free));
  const auto pinned = tidied(inverse->pinned, target);
  if (!guard || !pinned) return true;
  term.guard = *guard;
  const bool is_masked = share.seed.is_masked || !guard->empty();
  const Shape taps = extents_of(inverse->free);
  if (!taps.empty() && known_value(product(taps) <= Expr(kMostWrittenOut)) == 1) {
    term = {{}, written_out(term, inverse->free, target)};
  } else if (!taps.empty()) {
    Domain kept;
    for (const Axis& axis : in_memory_order(target, layout)) {
      if (moves_with(or_zero(term), axis)) kept.push_back(axis);
    }
    const bool is_whole = kept.size() == target.size();
    if (is_whole) kept = target;
    const Tensor sums =
        sum_over(name, kept, inverse->free, or_zero(term), is_whole ? layout : Layout());
    term = {{}, sums(coordinates_of(kept))};
  }
  all.addends.push_back({{nested(*pinned, term.guard), term.value}, is_masked});
  return true;
}

}  // namespace

std::optional<Share> tidied(const Share& share) {
  Domain single, others;
  for (const Axis& axis : share.domain) {
    if (known_value(axis.extent) == 0) return std::nullopt;
    (known_value(axis.extent) == 1 ? single : others).push_back(axis);
  }
  Share result = at_point(share, single, Index(single.size(), 0));
  result.domain = others;
  for (Expr& coordinate : result.index) coordinate = in_plain_arithmetic(coordinate);
  const std::optional<Guard> guard = tidied(result.seed.gradient.guard, others);
  if (!guard) return std::nullopt;
  result.seed.gradient.guard = *guard;
  return result;
}

Share with_broadcasts_summed(const std::string& name, const Share& share) {
  const Expr index = bundle_of(share.index);
  const bool follows_data =
      !std::all_of(share.index.begin(), share.index.end(), is_index_arithmetic);
  Share sum = share;
  Domain kept, summed;
  for (size_t at = 0; at < share.domain.size(); ++at) {
    const bool is_used = moves_with(index, share.domain[at]);
    if (!is_used && !follows_data) confine(sum, at);
    (is_used ? kept : summed).push_back(sum.domain[at]);
  }
  if (summed.empty() || kept.size() > HEDDLE_MAX_RANK) return share;

  // Coordinates from the data may be read only where the forward pass reads them.
  Guard outside;
  if (follows_data) {
    for (const Axis& axis : summed) outside.push_back({axis.extent > 0, true});
    for (const Condition& condition : share.seed.gradient.guard) {
      if (!condition.is_lazy) continue;
      if (moves_with(condition.holds, summed)) return share;
      outside.push_back(condition);
    }
  }
  const Expr sums = sums_at(name, sum.domain, kept, summed, or_zero(sum.seed.gradient));
  return {share.reader,
          kept,
          share.index,
          {{tidied(outside, kept).value_or(outside), sums},
           share.seed.is_masked || !share.seed.gradient.guard.empty()}};
}

std::optional<Gathered> gathered(const std::string& name, const Share& share, const Domain& target,
                                 const Layout& layout) {
  std::vector<Share> pieces;
  if (!add_pieces(share, pieces)) pieces = {share};
  Gathered all;
  for (const Share& piece : pieces) {
    if (!add_gathered(name, with_broadcasts_summed(name, piece), target, layout, all))
      return std::nullopt;
  }
  return all;
}

}  // namespace heddle::autodiff
