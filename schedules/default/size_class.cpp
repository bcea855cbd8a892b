#include "schedules/default/size_class.h"

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"

namespace heddle::schedules {

bool SizeClass::answer(const Expr& question) {
  for (size_t i = 0; i < questions_.size(); ++i) {
    if (ir::equal(questions_[i], question)) return answers_[i];
  }
  if (ratio_ == 0 || is_closed_) return false;
  if (answers_.size() == questions_.size()) answers_.push_back(true);
  questions_.push_back(question);
  return answers_[questions_.size() - 1];
}

bool SizeClass::when(const Expr& condition) {
  Expr open = ir::const_true();
  for (const Expr& part : ir::conjuncts(condition)) {
    const std::optional<bool> known = facts_.decide(part);
    if (known == false) return false;
    if (!known) open = ir::both(open, part);
  }
  if (ir::is_const(open)) return true;
  const std::optional<bool> is_typical = facts_.typically(open);
  if (is_typical == false) return false;
  const bool holds = answer(open);
  // Calls that are not typical share one class.
  is_closed_ = is_closed_ || (is_typical && !holds);
  return holds;
}

bool SizeClass::when_it_is_cheap(const Expr& condition) {
  return asks_all_ ? when(condition) : facts_.decide(condition) == true;
}

bool SizeClass::is_settled(const Expr& condition) const {
  return ratio_ == 0 || facts_.decide(condition) || facts_.typically(condition);
}

bool SizeClass::has_clusters() {
  return answer(Expr());
}

bool SizeClass::is_not_empty(const Expr& size) {
  const bool holds = when(size > 0);
  is_closed_ = is_closed_ || (!holds && !known_value(size));
  return holds;
}

std::optional<int64_t> SizeClass::bound_on(const Expr& size, int64_t least, int64_t most) {
  if (const auto known = known_value(size)) return *known <= most ? known : std::nullopt;
  for (int64_t bound = least; ratio_ > 0 && bound / ratio_ < most; bound *= ratio_) {
    const Expr fits = ir::simplify(ir::wide(size) <= Expr(std::min(bound, most)));
    if (!when(fits)) continue;
    // A class turns empty rows away, which takes a later class that has them.
    if (facts_.decide(fits) && !is_not_empty(size)) break;
    return std::min(bound, most);
  }
  return std::nullopt;
}

Expr SizeClass::condition() const {
  Expr all = ir::const_true();
  for (size_t i = 0; i < questions_.size(); ++i) {
    if (answers_[i] && questions_[i].defined()) all = ir::both(all, questions_[i]);
  }
  return all;
}

bool SizeClass::advance() {
  questions_.clear();
  is_closed_ = false;
  while (!answers_.empty() && !answers_.back()) answers_.pop_back();
  if (answers_.empty()) return false;
  answers_.back() = false;
  return true;
}

}  // namespace heddle::schedules
