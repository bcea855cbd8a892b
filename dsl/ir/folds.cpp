#include "dsl/ir/folds.h"

#include <atomic>

namespace heddle::ir {

Expr Fold::index() const {
  return call_to(Intrinsic::fold_index, i32, {}, {Expr(id)});
}

Expr Fold::state(size_t which) const {
  return call_to(Intrinsic::fold_state, start[which].type(), {static_cast<int>(which)}, {Expr(id)});
}

Expr Fold::call() const {
  std::vector<Expr> args{count};
  args.insert(args.end(), start.begin(), start.end());
  args.insert(args.end(), next.begin(), next.end());
  return call_to(Intrinsic::fold, Halide::Int(32, count.type().lanes()), args, {Expr(id)});
}

std::vector<Expr> Fold::results() const {
  const Expr loop = call();
  std::vector<Expr> all;
  for (const Expr& value : start)
    all.push_back(
        call_to(Intrinsic::fold_result, value.type(), {loop}, {static_cast<int>(all.size())}));
  return all;
}

int64_t fresh_fold_id() {
  static std::atomic<int64_t> next{0};
  return next++;
}

std::optional<Fold> as_fold(const Expr& e) {
  const Call* call = as_call(e, Intrinsic::fold);
  if (call == nullptr) return std::nullopt;
  const std::vector<Expr> v = operands_of(e);
  const auto next = v.end() - static_cast<ptrdiff_t>(v.size() / 2);
  return Fold{number_of(call), v[0], {v.begin() + 1, next}, {next, v.end()}};
}

std::vector<Fold> folds_in(const IRHandle& root) {
  std::vector<Fold> folds;
  for_each<Call>(root, [&](const Call* call) {
    if (auto fold = as_fold(call)) folds.push_back(std::move(*fold));
  });
  return folds;
}

Expr sharing_among(const std::vector<Fold>& folds) {
  for (const Fold& fold : folds) {
    if (const Call* pieces = as_call(fold.count, Intrinsic::pieces)) return pieces->args[1];
  }
  return const_false();
}

Expr with_fold_id(const Expr& e, int64_t id, int64_t other) {
  return rewrite(e, [&](const Expr& node) {
    for (const Intrinsic kind : {Intrinsic::fold, Intrinsic::fold_index, Intrinsic::fold_state}) {
      if (const Call* part = as_call(node, kind); part != nullptr && number_of(part) == id)
        return call_to(kind, node.type(), operands_of(node), {Expr(other)});
    }
    return Expr();
  });
}

Expr with_states_in(const Expr& e, const Expr& loops) {
  return rewrite(e, [&](const Expr& node) {
    const Call* state = as_call(node, Intrinsic::fold_state);
    return state != nullptr ? call_to(Intrinsic::fold_state, node.type(), {state->args[0], loops},
                                      attributes_of(state))
                            : Expr();
  });
}

bool is_inside_fold(const Expr& e) {
  std::map<const IRNode*, std::set<int64_t>> known;
  const std::function<const std::set<int64_t>&(const Expr&)> around =
      [&](const Expr& node) -> const std::set<int64_t>& {
    const auto [at, is_new] = known.try_emplace(node.get());
    std::set<int64_t>& ids = at->second;
    if (!is_new) return ids;
    for (const Expr& operand : operands_of(node)) {
      const std::set<int64_t>& inner = around(operand);
      ids.insert(inner.begin(), inner.end());
    }
    for (const Intrinsic kind : {Intrinsic::fold_index, Intrinsic::fold_state}) {
      if (const Call* part = as_call(node, kind)) ids.insert(number_of(part));
    }
    if (const Call* fold = as_call(node, Intrinsic::fold)) ids.erase(number_of(fold));
    return ids;
  };
  return !around(e).empty();
}

}  // namespace heddle::ir
