// Scans of one term or two, in either direction, whole or by segments.
#include "tests/properties/steps/lines.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

struct Course {
  Named<ScanOptions> declare_options(Pipeline& p) const {
    Named<ScanOptions> options(kind, cat("ScanOptions(", spelling(kind), ")"));
    if (is_reversed) options = p.listing.declare(HEDDLE_WRITTEN((options), options.reversed()));
    if (!firsts) return options;
    const Node& marks = *firsts;
    return p.listing.declare(HEDDLE_WRITTEN((options, marks), options.restarting_at(marks)));
  }

  // The segments of a line, and the terms of each, in the order in which the scan takes them.
  std::vector<Terms> segments(const Case& call, const Terms& terms, const Sizes& line) const {
    std::vector<Terms> all(1);
    for (const Term& term : terms) {
      if (term.position > 0 && restarts(call, line, term.position)) all.emplace_back();
      all.back().push_back(term);
    }
    if (!is_reversed) return all;
    std::reverse(all.begin(), all.end());
    for (Terms& segment : all) std::reverse(segment.begin(), segment.end());
    return all;
  }

  bool restarts(const Case& call, const Sizes& line, int64_t position) const {
    if (!firsts) return false;
    const Exact& marks = call[*firsts];
    const bool is_one_line = marks.shape.size() == axes.size();
    return (is_one_line ? marks.values[position] : marks[with(line, axes[0], position)])
               .integer() != 0;
  }

  Pipeline::Reference scanned(const std::vector<Node>& terms, const Running& running) const {
    return [*this, terms, running](const Case& call) {
      const Lines lines(call[terms.front()], call[terms.back()], axes);
      return lines.map([&](const Terms& line, const Sizes& index) {
        std::vector<Number> values(line.size());
        for (const Terms& segment : segments(call, line, index)) {
          const std::vector<Number> results = running(call, segment);
          auto result = results.begin() + (kind == ScanKind::inclusive ? 1 : 0);
          for (const Term& term : segment) values[term.position] = *result++;
        }
        return values;
      });
    };
  }

  // Of a scan that restarts, it is that of the segment which comes last in the scan.
  Pipeline::Reference total(const std::vector<Node>& terms, const Running& running) const {
    return [*this, terms, running](const Case& call) {
      const Lines lines(call[terms.front()], call[terms.back()], axes);
      return lines.reduce(false, [&](const Terms& line, const Sizes& index) {
        return running(call, segments(call, line, index).back()).back();
      });
    };
  }

  std::vector<Node> operands(std::vector<Node> terms) const {
    if (firsts) terms.push_back(*firsts);
    return terms;
  }

  std::vector<int> axes;  // one, or all
  std::optional<Node> firsts;
  ScanKind kind;
  bool is_reversed;
};

void maybe_add_total(Pipeline& p, Dice& dice, const Course& course, const Node& scanned,
                     const std::vector<Node>& terms, const Running& running) {
  if (!dice.one_in(5)) return;
  p.add(Kind::fold, course.operands(terms), HEDDLE_WRITTEN((scanned), scan_total(scanned)),
        course.total(terms, running));
}

void add_tuple_scan(Pipeline& p, Dice& dice, const Node& x, const Course& course) {
  const TupleCombiner combiner = random_tuple_combiner(p, dice, x, Promise::order);
  const Named<TupleReducer>& reducer = combiner.reducer;
  const auto terms = combiner.declare_terms(p);
  const Named<ScanOptions> options = course.declare_options(p);
  const int axis = course.axes[0];
  const Results results = p.listing.declare(
      HEDDLE_WRITTEN((terms, axis, reducer, options), scan(terms, axis, reducer, options)));
  for (const int which : some_of(dice, results.size())) {
    const Running& running = combiner.results[which];
    const Node scanned = add_result(p, Kind::scan, course.operands(combiner.terms), results, which,
                                    course.scanned(combiner.terms, running));
    maybe_add_total(p, dice, course, scanned, combiner.terms, running);
  }
}

void add_scan_along(Pipeline& p, Dice& dice, const Node& x, const std::vector<int>& axes,
                    bool is_whole, const std::optional<Node>& firsts) {
  const Course course{axes, firsts, dice.one_in(3) ? ScanKind::exclusive : ScanKind::inclusive,
                      dice.one_in(3)};
  if (dice.one_in(2) && !is_whole) return add_tuple_scan(p, dice, x, course);
  const Combiner combiner = random_combiner(p, dice, x.type(), Promise::order);
  const Named<Reducer>& reducer = combiner.reducer;
  const Named<ScanOptions> options = course.declare_options(p);
  const int axis = axes[0];
  const auto add = [&](const auto& definition) {
    return p.add(Kind::scan, course.operands({x}), definition,
                 course.scanned({x}, combiner.running));
  };
  const std::string name = p.listing.next_name();
  const Node scanned =
      is_whole ? add(HEDDLE_WRITTEN((x, reducer, options), scan_all(x, reducer, options)))
               : add(HEDDLE_WRITTEN((name, x, axis, reducer, options),
                                    scan(name, x, axis, reducer, options)));
  maybe_add_total(p, dice, course, scanned, {x}, combiner.running);
}

}  // namespace

void add_scan(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const bool is_whole = dice.one_in(5);
  std::optional<Node> firsts;
  if (dice.one_in(3)) {
    const Extents shape = dice.one_in(2) || is_whole ? extents_of(x) : Extents{extents_of(x)[axis]};
    firsts = p.data_input(dice, shape, boolean);
  }
  add_scan_along(p, dice, x, is_whole ? axes_between(0, x.rank()) : std::vector{axis}, is_whole,
                 firsts);
}

void add_restarting_scan(Pipeline& p, Dice& dice, const Node& x, int axis, const Node& firsts) {
  add_scan_along(p, dice, x, {axis}, false, firsts);
}

}  // namespace heddle::test::pipelines
