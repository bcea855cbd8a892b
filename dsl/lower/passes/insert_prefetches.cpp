// A thread that waits for DRAM holds its registers and its place in the L1 queue, and a gather
// of 2-byte elements has too few bytes in flight to cover that wait. So a few threads of each block
// work out where a later iteration will load, one address for each 128-byte line, and ask L2 for
// it. By the time that iteration runs, its loads wait only for L2.
#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int kLineBytes = 128;

// The lets that have a value only in the step of a fold. Halide lifts them out of any loop.
Substitution parts_of_steps(const Stmt& s) {
  Substitution parts;
  for_each<LetStmt>(s, [&](const LetStmt* let) {
    const Expr value = with_values(let->value, parts);
    if (is_inside_fold(value)) parts[let->name] = value;
  });
  return parts;
}

// Of the loads of a buffer whose addresses are known ahead, the first that most loops move, and the
// loops around it.
class FindLoad : public IRGraphVisitor {
 public:
  FindLoad(const Kernel& kernel, std::string buffer)
      : k_(kernel), buffer_(std::move(buffer)), lets_(parts_of_steps(kernel.body)) {}

  Expr load;
  std::vector<const For*> loops;

 private:
  using IRGraphVisitor::visit;

  void visit(const For* op) override {
    if (!k_.variant.host().can_evaluate(op->extent)) return;
    around_.push_back(op);
    IRGraphVisitor::visit(op);
    around_.pop_back();
  }

  void visit(const LetStmt* op) override {
    op->value.accept(this);
    lets_[op->name] = with_values(op->value, lets_);
    op->body.accept(this);
  }

  // Halide skips a stage that nothing reads, and drops from its masks what that branch implies.
  void visit(const IfThenElse* op) override {
    op->condition.accept(this);
    const Expr outer = is_reached_;
    is_reached_ = both(outer, op->condition);
    op->then_case.accept(this);
    is_reached_ = both(outer, !op->condition);
    if (op->else_case.defined()) op->else_case.accept(this);
    is_reached_ = outer;
  }

  void visit(const Load* op) override {
    if (op->name == buffer_) {
      const Expr masked =
          make_load(op->type, op->name, op->index, both(is_reached_, op->predicate));
      const Expr whole = with_values(masked, lets_);
      const auto is_local = [&](const Load* inner) { return !k_.is_global(inner->name); };
      const auto moves_it = [&](const For* loop) {
        return uses(whole.as<Load>()->index, loop->name);
      };
      const ptrdiff_t movers = std::count_if(around_.begin(), around_.end(), moves_it);
      if (movers > most_movers_ && !contains<Call>(whole, is_collective) &&
          !contains<Load>(whole, is_local) && !is_inside_fold(whole)) {
        load = whole;
        loops = around_;
        most_movers_ = movers;
      }
    }
    IRGraphVisitor::visit(op);
  }

  const Kernel& k_;
  std::string buffer_;
  Substitution lets_;
  Expr is_reached_ = const_true();
  std::vector<const For*> around_;
  ptrdiff_t most_movers_ = -1;
};

Stmt prefetch_for(const For* loop, const Prefetch& prefetch, Kernel& k) {
  const std::string buffer = k.variant.storage(prefetch.tensor).buffer();
  const Stmt body = substitute_in_all_lets(loop->body);
  FindLoad found(k, buffer);
  body.accept(&found);
  if (!found.load.defined() ||
      constant_value(loop->extent).value_or(INT64_MAX) <= prefetch.distance) {
    return {};
  }
  const Load* load = found.load.as<Load>();

  const std::string line = k.fresh("line");
  const int step = kLineBytes / load->type.bytes();
  Substitution ahead{{loop->name, variable(loop->name) + prefetch.distance}};
  Expr rest = variable(line) * step;
  Expr elements = wide(1);
  for (auto inner = found.loops.rbegin(); inner != found.loops.rend(); ++inner) {
    // Each block of a cluster asks for its own part.
    if (k.loops.at((*inner)->name).binding == Binding::cluster_block) {
      ahead[(*inner)->name] = k.rank_in_cluster();
      continue;
    }
    const bool moves = uses(load->index, (*inner)->name);
    ahead[(*inner)->name] = moves ? rest % (*inner)->extent : 0;
    if (!moves) continue;
    rest = rest / (*inner)->extent;
    elements = product({elements, (*inner)->extent});
  }
  const Expr exists = variable(loop->name) < loop->extent - prefetch.distance;
  const Expr request = with_values(
      call_to(Intrinsic::prefetch, load->type, {load->index, load->predicate}, {Expr(buffer)}),
      ahead);
  const Stmt one = Evaluate::make(simplify(common_subexpression_elimination(request)));

  const Expr lines = folded(cast(i32, ceil_div(elements, step)));
  const int threads = static_cast<int>(k.block.threads());
  const Expr thread = variable(kThreadIndex);
  const Stmt guarded = IfThenElse::make(variable(line) < lines && exists, one);
  if (constant_value(lines).value_or(INT64_MAX) <= threads)
    return LetStmt::make(line, thread, guarded);
  const std::string round = k.fresh("round");
  k.loops[round] = {};
  return For::make(round, 0, folded(cast(i32, ceil_div(lines, threads))), ForType::Serial,
                   loop->partition_policy, loop->device_api,
                   LetStmt::make(line, variable(round) * threads + thread, guarded));
}

}  // namespace

Stmt insert_prefetches(const Stmt& s, Kernel& k) {
  // With other strides, neighbouring iterations need not share a line.
  if (!k.variant.kind().dense_inputs && !k.variant.kind().has_dense_rows) return s;
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    const LoopTag* tag = loop != nullptr ? &k.loops.at(loop->name) : nullptr;
    if (tag == nullptr || tag->stage == nullptr) return Stmt();
    std::vector<Stmt> body;
    for (const Prefetch& prefetch : tag->stage->prefetches) {
      const Stmt added = prefetch.loop == tag->loop ? prefetch_for(loop, prefetch, k) : Stmt();
      if (added.defined()) body.push_back(added);
    }
    body.push_back(loop->body);
    return with_body(loop, sequence(body));
  });
}

}  // namespace heddle::lower
