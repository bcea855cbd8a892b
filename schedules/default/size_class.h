// Where the best mapping depends on a size that only the call knows, the default schedule asks
// about it as if it knew. It is then made again for each way in which the questions can be
// answered.
#pragma once

#include "dsl/graph/size_facts.h"

namespace heddle::schedules {

/// A yes becomes a guard of the class. A no may change only speed, since the class of nothing but
/// noes takes every call that is left.
class SizeClass {
 public:
  /// Each class of lengths is `ratio` times as long as the last. With 0, all that is unknown is no.
  SizeClass() = default;
  SizeClass(int ratio, bool asks_all, graph::SizeFacts facts)
      : ratio_(ratio), asks_all_(asks_all), facts_(std::move(facts)) {}

  bool when(const Expr& condition);
  /// The same for a question that is the first to go when there are too many classes.
  bool when_it_is_cheap(const Expr& condition);
  /// Whether it has one answer for all calls, or for typical ones.
  bool is_settled(const Expr& condition) const;
  bool has_clusters();
  /// After a no, nothing more is asked: such calls do no work.
  bool is_not_empty(const Expr& size);
  /// The size if it is known, else the end of its class, if that lies from `least` to `most`.
  std::optional<int64_t> bound_on(const Expr& size, int64_t least, int64_t most);

  Expr condition() const;
  /// Starts the next class, or returns false after the last.
  bool advance();

 private:
  bool answer(const Expr& question);

  int ratio_ = 0;
  bool asks_all_ = false;
  graph::SizeFacts facts_;
  std::vector<bool> answers_;
  std::vector<Expr> questions_;  // undefined for that of clusters
  bool is_closed_ = false;
};

}  // namespace heddle::schedules
