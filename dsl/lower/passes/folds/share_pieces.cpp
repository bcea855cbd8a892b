#include "dsl/lower/passes/folds/share_pieces.h"

namespace heddle::lower {
namespace {

constexpr int kMostBytes = 40 * 1024;
constexpr int kNoPiece = 1 << 20;  // only small calls share theirs

Type stored(Type type) {
  return type.is_bool() ? Halide::UInt(8, type.lanes()) : type;
}

Expr slot_of(const Expr& thread, Type type) {
  return type.is_scalar() ? thread : Ramp::make(thread * type.lanes(), 1, type.lanes());
}

// The one fold that the step takes, besides those inside that.
std::optional<Fold> inner_fold(const Fold& outer) {
  Expr found;
  bool is_one = true;
  replace(bundle_of(outer.next), [&](const Expr& e) {
    if (!as_fold(e)) return Expr();
    is_one = is_one && (!found.defined() || graph_equal(found, e));
    return found = e;
  });
  return found.defined() && is_one ? as_fold(found) : std::nullopt;
}

Stmt loop_over(Kernel& k, const std::string& name, const Expr& count, const Stmt& body) {
  k.loops[name] = {};
  return For::make(name, 0, count, ForType::Serial, Halide::Partition::Never,
                   Halide::DeviceAPI::None, body);
}

}  // namespace

Expr sharing_of(const Fold& fold, const Kernel& k) {
  const auto found = k.variant.shared_folds.find(fold.id);
  const bool can =
      found != k.variant.shared_folds.end() && !k.fitting.edit && k.block.threads() > 1;
  return can ? found->second : Expr();
}

bool PieceSharing::note_branch(const Expr& condition) const {
  const Call* call = as_call(condition, Intrinsic::prelude);
  return (call != nullptr && text_of(call) == kIsBusy) || k_.variant.host().can_evaluate(condition);
}

bool PieceSharing::note_loop(const For& loop) {
  loops_.insert(loop.name);
  return k_.variant.host().can_evaluate(loop.extent);
}

Expr PieceSharing::as_owner_sees(const Expr& root, Substitution& known, Steps& steps) {
  bool can = true;
  const Expr seen = rewrite(root, [&](const Expr& e) {
    const auto* load = e.as<Load>();
    const auto* call = e.as<Call>();
    if ((load != nullptr && !k_.is_global(load->name)) || (call != nullptr && !call->is_pure()))
      can = false;
    const auto* var = e.as<Variable>();
    if (var == nullptr || !can) return Expr();
    if (const auto done = known.find(var->name); done != known.end()) return done->second;
    const auto let = lets_.find(var->name);
    if (let == lets_.end()) {
      can = var->name == kBlockIndex || loops_.count(var->name) > 0 || k_.is_global(var->name);
      return Expr();
    }
    const Expr value = as_owner_sees(let->second, known, steps);
    can = value.defined();
    if (!can) return Expr();
    return known[var->name] =
               value.same_as(let->second) ? e : steps.let(k_.fresh(var->name), value);
  });
  return can ? seen : Expr();
}

Stmt PieceSharing::shared(const Fold& fold, const Expr& count, const Writer& writer) {
  const Expr condition = sharing_of(fold, k_);
  const std::optional<Fold> inner = condition.defined() ? inner_fold(fold) : std::nullopt;
  if (!inner || count.type().is_vector()) return {};
  const auto threads = static_cast<int>(k_.block.threads());
  int64_t bytes = int64_t{4} * (threads + 2);
  for (const Expr& value : inner->start)
    bytes += int64_t{threads} * stored(value.type()).bytes() * value.type().lanes();
  if (bytes_ + bytes > kMostBytes) return {};

  const auto array = [&](const char* hint, Type type, int size) {
    k_.shared.push_back({k_.fresh(hint), type, folded(select(condition, wide(size), wide(0)))});
    return k_.shared.back().name;
  };
  const std::string plan_name = k_.fresh("plan"), turn = k_.fresh("turn");
  const Expr plan = variable(plan_name, Halide::Int(32, 4)), thread = variable(kThreadIndex);
  const Expr owners = lane_of(plan, 0), first = lane_of(plan, 1), place = lane_of(plan, 2);
  Steps helping;
  const Expr helpers = helping.let(k_.fresh("helpers"), threads / owners);
  const Expr rank = helping.let(k_.fresh("rank"), thread / owners);
  Substitution known{{kThreadIndex, helping.let(k_.fresh("owner"), lane_of(plan, 3))}};
  const Expr borrowed = as_owner_sees(bundle_of(inner->results()), known, helping);
  if (!borrowed.defined()) return {};
  bytes_ += bytes;

  std::vector<std::string> arrays;
  for (const Expr& value : inner->start) {
    arrays.push_back(
        array("pieces", stored(value.type()).element_of(), threads * value.type().lanes()));
  }
  // Threads that are left over take a piece that no owner has.
  const Expr piece = helping.let(k_.fresh("piece"), select(rank < helpers, first + rank, kNoPiece));
  const Values results = operands_of(replace(borrowed, [&](const Expr& e) {
    const Call* index = as_call(e, Intrinsic::fold_index);
    return index != nullptr && number_of(index) == fold.id ? piece : Expr();
  }));
  helping.add(writer.expand(results, [&](const Values& values) {
    std::vector<Stmt> stores;
    for (size_t i = 0; i < values.size(); ++i) {
      const Type type = stored(values[i].type());
      stores.push_back(make_store(arrays[i], cast(type, values[i]), slot_of(thread, type)));
    }
    return sequence(stores);
  }));
  // No collective, since a check of convergence cannot know that all threads got the same plan.
  helping.add(prelude_statement("sync_block", {}));
  const Values next = operands_of(replace(bundle_of(fold.next), [&](const Expr& e) {
    const Call* result = as_call(e, Intrinsic::fold_result);
    if (result == nullptr) return Expr();
    const Type type = stored(e.type());
    return cast(e.type(), make_load(type, arrays[number_of(result)],
                                    slot_of(variable(turn) * owners + place, type)));
  }));
  helping.add(loop_over(k_, turn, min(count - first, helpers),
                        writer.take_step(next, first + variable(turn))));

  const Expr list = variable(array("owners", u32, threads + 2), i64);
  const std::string plans = k_.fresh("plans");
  k_.registers.push_back({plans, i32, wide(plan.type().lanes())});
  const Expr lanes = all_lanes(plan.type());
  helping.add(make_store(
      plans, prelude_value(plan.type(), "threads::next_plan", {list, count, helpers, plan}),
      lanes));
  const Stmt each_round = LetStmt::make(plan_name, make_load(plan.type(), plans, lanes),
                                        IfThenElse::make(owners > 0, helping.nested()));

  Steps all;
  const Expr rounds =
      all.let(k_.fresh("rounds"),
              prelude_value(i32, "threads::share_pieces", {list, count, threads, variable(plans)}));
  all.add(loop_over(k_, k_.fresh("round"), rounds, each_round));
  return is_const_one(condition) ? all.nested() : IfThenElse::make(condition, all.nested());
}

}  // namespace heddle::lower
