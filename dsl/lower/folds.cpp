#include "dsl/lower/folds.h"

#include <atomic>

#include "dsl/lower/definitions.h"

namespace heddle::lower {

Expr Fold::index() const {
  return pure_call(i32, cat(kFoldIndex, ":", id), {});
}

Expr Fold::state(size_t which) const {
  return pure_call(start[which].type(), cat(kFoldState, ":", id), {static_cast<int>(which)});
}

Expr Fold::call() const {
  Values args{count};
  args.insert(args.end(), start.begin(), start.end());
  args.insert(args.end(), next.begin(), next.end());
  return pure_call(Halide::Int(32, count.type().lanes()), cat(kFold, ":", id), args);
}

Values Fold::results() const {
  const Expr loop = call();
  Values all;
  for (const Expr& value : start)
    all.push_back(pure_call(value.type(), cat(kFoldResult, ":", all.size()), {loop}));
  return all;
}

std::string fresh_fold_id() {
  static std::atomic<uint64_t> next{0};
  return std::to_string(next++);
}

std::optional<Fold> as_fold(const Expr& e) {
  const Call* call = as_marker(e, kFold);
  if (call == nullptr) return std::nullopt;
  const auto next = call->args.end() - static_cast<ptrdiff_t>(call->args.size() / 2);
  return Fold{
      subject_of(call), call->args[0], {call->args.begin() + 1, next}, {next, call->args.end()}};
}

std::vector<Fold> folds_in(const IRHandle& root) {
  std::vector<Fold> folds;
  for_each<Call>(root, [&](const Call* call) {
    if (auto fold = as_fold(call)) folds.push_back(std::move(*fold));
  });
  return folds;
}

Expr with_states_in(const Expr& e, const Expr& loops) {
  return rewrite(e, [&](const Expr& node) {
    const Call* state = as_marker(node, kFoldState);
    return state != nullptr ? pure_call(node.type(), state->name, {state->args[0], loops}) : Expr();
  });
}

bool is_inside_fold(const Expr& e) {
  std::map<const IRNode*, std::set<std::string>> known;
  const std::function<const std::set<std::string>&(const Expr&)> around =
      [&](const Expr& node) -> const std::set<std::string>& {
    const auto [at, is_new] = known.try_emplace(node.get());
    std::set<std::string>& ids = at->second;
    if (!is_new) return ids;
    for (const Expr& operand : operands_of(node)) {
      const std::set<std::string>& inner = around(operand);
      ids.insert(inner.begin(), inner.end());
    }
    for (const char* kind : {kFoldIndex, kFoldState}) {
      if (const Call* part = as_marker(node, kind)) ids.insert(subject_of(part));
    }
    if (const Call* fold = as_marker(node, kFold)) ids.erase(subject_of(fold));
    return ids;
  };
  return !around(e).empty();
}

}  // namespace heddle::lower
