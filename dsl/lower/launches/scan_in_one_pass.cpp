// A scan across blocks is three stages: the total of each tile, a scan of those totals, and the
// scan of each tile from the total before it. Here they run at once, as three roles of one kernel.
// The totals stay a few megabytes ahead, so the tiles are still in L2 when they are read again, and
// memory is read once. What one role stores for the next is published, and the next awaits it. The
// additions are those of the three stages, so timing cannot change them. With few tiles, tickets
// and the clearing of mailboxes would cost more than they save, and each role gets a launch of its
// own.
#include <algorithm>

#include "dsl/lower/facts/flag_counts.h"
#include "dsl/lower/generate.h"
#include "dsl/lower/launches/launches.h"
#include "dsl/lower/launches/parts.h"

namespace heddle::lower {
namespace {

// As blocks::scan_role numbers them.
constexpr int kByTicket = -1, kPrefix = 0, kTotals = 1, kScan = 2;
constexpr const char* kRole = "given_role#";

// Whether the stage's steps can take the two before them along.
bool takes_them_along(const Variant& variant, const Stage& scanning) {
  const StageGraph& graph = variant.graph();
  for (const Stage* reader : graph.readers_of(scanning.scan_in_one_pass->prefix)) {
    if (graph.position_of(graph.root_of(*reader).tensor) < graph.position_of(scanning.tensor))
      return false;
  }
  const auto is_its = [&](const Variant::Step& step) { return step.root == &scanning; };
  return std::count_if(variant.steps().begin(), variant.steps().end(), is_its) == 1;
}

// The names of the lets that follow from the expressions for which `is_source` holds, and a test
// for any expression. Nothing follows through those for which `is_end` holds.
class Dependence {
 public:
  using Test = std::function<bool(const Expr&)>;

  Dependence(const Stmt& s, Test is_source, Test is_end)
      : is_source_(std::move(is_source)), is_end_(std::move(is_end)) {
    for_each<LetStmt>(s, [&](const LetStmt* let) {
      if (of(let->value)) names_.insert(let->name);
    });
  }

  bool of(const Expr& root) const {
    bool follows = false;
    replace(root, [&](const Expr& e) {
      const auto* var = e.as<Variable>();
      follows = follows || is_source_(e) || (var != nullptr && names_.count(var->name) > 0);
      return is_end_(e) ? e : Expr();
    });
    return follows;
  }

 private:
  Test is_source_, is_end_;
  std::set<std::string> names_;
};

class OnePass {
 public:
  OnePass(Variant& variant, const Variant::Step& step, int arch)
      : variant_(variant),
        step_(step),
        arch_(arch),
        plan_(*step.root->scan_in_one_pass),
        totals_(*variant.graph().find(plan_.totals)),
        prefix_(*variant.graph().find(plan_.prefix)),
        tiles_(wide(plan_.totals.size(0))),
        are_many_(folded(tiles_ > stages::ScanInOnePass::kFewTiles)) {}

  std::vector<Kernel> kernels() {
    bool is_joined = false;
    const auto edit = [&](const Stmt& s, Kernel& k) {
      const Stmt scanning = k.block.threads() == plan_.threads ? with_total_last(s) : Stmt();
      is_joined = scanning.defined();
      return is_joined ? joined(scanning, k) : s;
    };
    Kernel kernel = generate(variant_, step_, arch_, {edit});
    if (is_joined) return launches_of(kernel);
    return {generate(variant_, {&totals_}, arch_), generate(variant_, {&prefix_}, arch_), kernel};
  }

 private:
  std::vector<Kernel> launches_of(const Kernel& kernel) {
    const auto if_few = [&](const Expr& blocks) {
      return folded(select(are_many_, wide(0), blocks));
    };
    std::vector<Kernel> all;
    const auto add = [&](int role, const Expr& blocks) {
      if (constant_value(blocks) == 0) return;
      Kernel& launch = all.emplace_back(kernel);
      launch.blocks = blocks;
      for (KernelParameter& parameter : launch.parameters) {
        if (parameter.name == kRole) parameter.value = variable(cat(kRole, role), i32);
      }
      variant_.host().define(cat(kRole, role), Expr(role));
    };
    add(kByTicket, folded(select(are_many_, kernel.blocks, wide(0))));
    add(kTotals, if_few(ceil_div(tiles_, plan_.tiles_of_a_block)));
    add(kPrefix, if_few(min(tiles_, 1)));
    add(kScan, if_few(tiles_));
    return all;
  }

  bool is_buffer_of(const Stage& stage, const std::string& buffer) const {
    return std::any_of(stage.results.begin(), stage.results.end(), [&](const Result& result) {
      return variant_.storage(result.tensor).buffer() == buffer;
    });
  }

  bool stores_in_place() const {
    std::vector<const Stage*> stored = variant_.graph().guests_of(*step_.root);
    stored.push_back(step_.root);
    return std::any_of(stored.begin(), stored.end(), [&](const Stage* stage) {
      return std::any_of(stage->results.begin(), stage->results.end(),
                         [&](const Result& result) { return variant_.is_in_place(result.tensor); });
    });
  }

  // Only the last tile can know the total of all. That is enough if the total serves only checks
  // that decide nothing but values, since those are unspecified after a fault. Otherwise this gives
  // nothing.
  Stmt with_total_last(const Stmt& s) const {
    const std::vector<const Stage*> readers = variant_.graph().readers_of(plan_.prefix);
    const auto is_here = [&](const Stage* reader) {
      return &variant_.graph().root_of(*reader) == step_.root;
    };
    if (std::none_of(readers.begin(), readers.end(), is_here)) return s;
    const Node& prefix = *prefix_.definition;
    const bool restarts = prefix.reducer()->identity().size() > prefix.outputs.size();
    if (stores_in_place() || restarts || prefix.scanned().is_reversed) return {};

    const auto never = [](const Expr&) { return false; };
    const auto is_block = [](const Expr& e) {
      return e.as<Variable>() != nullptr && e.as<Variable>()->name == kBlockIndex;
    };
    const Dependence on_block(s, is_block, never);
    const auto is_total = [&](const Expr& e) {
      const auto* load = e.as<Load>();
      return load != nullptr && is_buffer_of(prefix_, load->name) && !on_block.of(load->index);
    };
    const auto is_check = [](const Expr& e) { return intrinsic_of(e) == Intrinsic::report_unless; };
    const Dependence unchecked(s, is_total, is_check), at_all(s, is_total, never);
    const Dependence on_data(s, [](const Expr& e) { return e.as<Load>() != nullptr; }, never);
    bool is_safe = true;
    for_each<Load>(s, [&](const Load* load) {
      const bool is_any_total = is_buffer_of(prefix_, load->name) && on_data.of(load->index);
      is_safe = is_safe && !is_any_total && !at_all.of(load->index) && !at_all.of(load->predicate);
    });
    for_each<Store>(s, [&](const Store* store) {
      is_safe = is_safe && !at_all.of(store->index) && !at_all.of(store->predicate) &&
                !unchecked.of(store->value) &&
                (variant_.host().find(store->name) != nullptr || !at_all.of(store->value));
    });
    for_each<For>(s, [&](const For* loop) { is_safe = is_safe && !at_all.of(loop->extent); });
    for_each<IfThenElse>(
        s, [&](const IfThenElse* branch) { is_safe = is_safe && !at_all.of(branch->condition); });
    for_each<Call>(s, [&](const Call* call) {
      if (is_check(call) && at_all.of(call)) is_safe = is_safe && !on_data.of(call->args[1]);
    });
    if (!is_safe) return {};

    const Expr is_last = variable(kBlockIndex) == as_int(tiles_ - 1);
    return rewrite(s, [&](const Expr& e) {
      std::vector<Expr> v = operands_of(e);
      if (is_total(e)) {
        const auto* load = e.as<Load>();
        return make_load(load->type, load->name, load->index, both(load->predicate, is_last));
      }
      if (!is_check(e) || !at_all.of(e)) return Expr();
      v[0] = v[0] || spread(!is_last, v[0].type().lanes());
      return with_operands(e, v);
    });
  }

  Expr mailboxes_of(Kernel& k, const std::string& buffer) {
    const std::string name = hint_of(buffer) + "_mail";
    const int bytes = variant_.storage_in(buffer)->type.bytes() == 8 ? 16 : 8;
    const Expr all = product({tiles_, bytes});
    if (variant_.host().find(name + ".cleared") == nullptr) {
      variant_.allocate_cleared(name + ".cleared", folded(select(are_many_, all, wide(0))));
      variant_.allocate(name + ".uncleared", folded(select(are_many_, wide(0), all)));
    }
    variant_.host().define(name + ".address", select(are_many_, variable(name + ".cleared", i64),
                                                     variable(name + ".uncleared", i64)));
    return buffer_of(k, name, u64, variable(name + ".address", i64));
  }

  Expr awaited(Kernel& k, const Load& load) {
    return prelude_value(load.type, "blocks::await",
                         {mailboxes_of(k, load.name), load.index, load.predicate,
                          make_zero(load.type.element_of())});
  }

  Stmt awaiting(const Stmt& s, Kernel& k, const Stage& source) {
    return rewrite(s, [&](const Expr& e) {
      const auto* load = e.as<Load>();
      return load != nullptr && is_buffer_of(source, load->name) ? awaited(k, *load) : Expr();
    });
  }

  // Later kernels may read the prefix as they would any tensor.
  Stmt publishing(const Stmt& s, Kernel& k, const Stage& stage) {
    return rewrite_statements(s, [&](const Stmt& statement) {
      const auto* store = statement.as<Store>();
      if (store == nullptr || !is_buffer_of(stage, store->name)) return Stmt();
      const Stmt published = prelude_statement(
          "blocks::publish",
          {mailboxes_of(k, store->name), store->index, store->value, store->predicate});
      return &stage == &prefix_ ? Block::make(published, statement) : published;
    });
  }

  // The lanes of a sum are added up in the end, so one of them may take the count of all.
  Stmt with_flags_counted(const Stmt& s) const {
    const Node& node = *totals_.definition;
    Expr term = written_out(variant_.graph(), node.body);
    if (const Call* tail = Call::as_intrinsic(term, {Call::if_then_else}))
      term = Expr(tail->args[1]);

    const Expr combined = node.reducer()->combining()[0];
    const auto* sum = node.outputs.size() == 1 ? combined.as<Add>() : nullptr;
    while (term.as<Cast>() != nullptr && term.type().is_int()) term = operands_of(term)[0];
    if (!term.type().is_bool()) return s;
    if (term.as<Cast>() != nullptr || term.as<NE>() != nullptr) term = operands_of(term)[0];
    if (sum == nullptr || sum->a.as<Variable>() == nullptr || sum->b.as<Variable>() == nullptr ||
        !sum->type.is_int() || !as_read(term))
      return s;
    Substitution lets;
    for_each<LetStmt>(s, [&](const LetStmt* let) { lets[let->name] = let->value; });
    const auto in_first_lane = [&](const Expr& e) {
      const Expr count = e.as<Variable>() == nullptr ? count_of_flags(e, lets) : Expr();
      if (!count.defined()) return Expr();
      Values lanes(e.type().lanes(), make_zero(count.type()));
      lanes[0] = count;
      return from_lanes(lanes);
    };
    return replace(s, in_first_lane);
  }

  Stmt joined(const Stmt& own, Kernel& k) {
    const auto sum_tiles = [&](const Stmt& s, Kernel& part) {
      return publishing(with_flags_counted(s), part, totals_);
    };
    const auto scan_totals = [&](const Stmt& s, Kernel& part) {
      return publishing(awaiting(s, part, totals_), part, prefix_);
    };
    const Kernel totals = generate(variant_, {&totals_}, arch_, {sum_tiles, 0, 1});
    const Kernel prefix = generate(variant_, {&prefix_}, arch_, {scan_totals, plan_.threads, 2});

    // Prefetches, and the results, would only push the tiles that are ahead out of L2.
    Stmt scanning = rewrite_statements(awaiting(own, k, prefix_), [&](const Stmt& statement) {
      const auto* hint = statement.as<Evaluate>();
      const bool prefetches = hint != nullptr && intrinsic_of(hint->value) == Intrinsic::prefetch;
      return prefetches ? Evaluate::make(0) : Stmt();
    });
    for_each<Store>(scanning, [&](const Store* store) {
      const Storage* storage = variant_.storage_in(store->name);
      if (storage != nullptr && storage->shape.size() == step_.root->definition->domain.size())
        k.used_once.insert(store->name);
    });
    // A tile must have been summed before it is overwritten.
    if (stores_in_place()) {
      const Storage& first = variant_.storage(plan_.totals);
      const Expr total = make_load(first.type, first.buffer(), variable(kBlockIndex));
      scanning = Block::make(Evaluate::make(awaited(k, *total.as<Load>())), scanning);
    }

    const Expr groups = ceil_div(tiles_, plan_.tiles_of_a_block);
    const Expr lead = folded(min(groups, plan_.lead));
    k.blocks = folded(1 + lead + groups * (plan_.tiles_of_a_block + 1));
    variant_.require(
        {k.blocks <= INT32_MAX, cat("kernel ", k.name, " has fewer than 2^31 blocks")});
    const Expr counter =
        variant_.allocate_cleared(k.name + ".tickets", select(are_many_, wide(8), wide(0)));
    k.shared.push_back({k.fresh("ticket"), u32, wide(1)});
    const Expr shared_word = variable(k.shared.back().name, i64);
    k.parameters.push_back({kRole, i32, 0});
    Steps steps;
    const Expr work =
        steps.let(k.fresh("work"),
                  prelude_value(Halide::Int(32, 2), "blocks::scan_role",
                                {constant_value(are_many_) == 1 ? Expr(kByTicket) : variable(kRole),
                                 buffer_of(k, "tickets", u64, counter), shared_word, as_int(lead),
                                 plan_.tiles_of_a_block, as_int(tiles_),
                                 make_bool(prefix_.definition->scanned().is_reversed)}));
    const Expr role = steps.let(k.fresh("role"), lane_of(work, 0));
    const Expr block = steps.let(k.fresh("block"), lane_of(work, 1));
    const Stmt of_prefix = IfThenElse::make(role == kPrefix, take_in(k, prefix, block));
    const Stmt of_totals = IfThenElse::make(role == kTotals, take_in(k, totals, block), of_prefix);
    steps.add(IfThenElse::make(role == kScan, with_block_index(scanning, block), of_totals));
    return steps.nested();
  }

  Variant& variant_;
  const Variant::Step& step_;
  int arch_;
  const ScanInOnePass& plan_;
  const Stage &totals_, &prefix_;
  Expr tiles_, are_many_;
};

}  // namespace

bool waits_for_its_scan(const Variant& variant, const Stage& stage) {
  const std::vector<Stage>& all = variant.graph().stages;
  return std::any_of(all.begin(), all.end(), [&](const Stage& scanning) {
    const std::optional<ScanInOnePass>& plan = scanning.scan_in_one_pass;
    return plan && (stage.computes(plan->totals) || stage.computes(plan->prefix)) &&
           takes_them_along(variant, scanning);
  });
}

std::vector<Kernel> lower_scan(Variant& variant, const Variant::Step& step, int arch) {
  if (!takes_them_along(variant, *step.root)) return {generate(variant, step, arch)};
  return OnePass(variant, step, arch).kernels();
}

}  // namespace heddle::lower
