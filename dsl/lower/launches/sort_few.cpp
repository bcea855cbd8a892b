// Every block runs the loop over all the keys, and then the prelude's sort. The words that entries
// carry are computed last, by the block that owns each. The keys are checked only once, by
// one more block.
#include "dsl/lower/generate.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/launches/sorts.h"

namespace heddle::lower {
namespace {

// These agree with prelude/sort_few.cuh.
constexpr int kThreads = 1024, kListsAt = 528 + 4 * 8 * 128;
constexpr int kMostListed = 4096;

// More blocks would ask more of L2 than it can give, since each reads every key.
constexpr int kMostBlocks = 128, kLeastEntriesOfABlock = 128;

// Each block starts at a round of its own, so that together they fetch all rounds at once.
Stmt with_rounds_staggered(const Stmt& s, Kernel& k) {
  Steps steps(s);
  for (Step& step : steps.list) {
    const auto* loop = step.statement.as<For>();
    if (loop == nullptr || k.loops.at(loop->name).is_fold) continue;
    const std::string turn = k.fresh("turn");
    k.loops[turn] = {};
    const Expr round =
        as(i32, as(u32, variable(turn) + variable(kBlockIndex)) % as(u32, loop->extent));
    step.statement = For::make(turn, 0, loop->extent, loop->for_type, loop->partition_policy,
                               loop->device_api, LetStmt::make(loop->name, round, loop->body));
  }
  return steps.nested();
}

// NVRTC would keep a search for a value that nothing uses, in every copy of the unrolled loop.
Stage with_keys_alone(Stage entries) {
  const auto node = std::make_shared<Node>(*entries.definition);
  Values values = values_of(node->body);
  for (size_t i = 1; i < values.size(); ++i) values[i] = make_zero(values[i].type());
  node->body = as_one(values);
  entries.definition = node;
  return entries;
}

bool checks(const Variant& variant, const Expr& e) {
  return calls(written_out(variant.graph(), e), Intrinsic::check);
}

Stmt without_checks(const Stmt& s) {
  return rewrite(s, [](const Expr& e) {
    return intrinsic_of(e) == Intrinsic::report_unless ? operands_of(e)[0] : Expr();
  });
}

// If no other block or earlier kernel can find a fault, this one also clears the flag, which spares
// the call a memset.
Stmt checking(const SortJob& job, const Stage& stage, Kernel& k) {
  Variant& variant = job.variant;
  const auto edit = [](const Stmt& s, Kernel& part) {
    return with_elements_taken(s, part, [](const Expr&, const Expr&, const Values& values) {
      return prelude_statement("opaque", {values[0]});  // or the checks would be dead code
    });
  };
  const Stmt loop = take_in(k, generate(variant, {&stage}, job.arch, {edit, kThreads, 2}), 0);
  const Values values = values_of(job.entries.definition->body);
  if (constant_value(variant.fault_flag()) || variant.steps()[0].root != &job.entries ||
      variant.steps()[1].root != &job.sort ||
      checks(variant, bundle_of({values.begin() + 1, values.end()})))
    return loop;
  variant.leave_fault_flag_to_a_kernel(job.are_few);
  return Block::make(
      prelude_statement("few::clear_fault_flag", {buffer_of(k, "flag", u32, variant.fault_flag())}),
      loop);
}

// `own` is the first place of the block's entries, and their count.
Stmt carrying(const SortJob& job, Kernel& k, const Expr& sorted, const Expr& own) {
  const Expr extras = buffer_of(k, "second_words", i32, job.address(Sort::second_words));
  const Expr place = variable(k.fresh("place"));
  const auto take = [&](const Expr&, const Expr&, const Values& values) {
    Values arguments{sorted, extras, place};
    arguments.insert(arguments.end(), values.begin() + 1, values.end());
    return prelude_statement("few::carry", arguments);
  };
  // With a block to each entry, its code is a function of the entry's number.
  const auto edit = [&](const Stmt& s, Kernel& part) {
    part.parameters = k.parameters;
    part.parameters.push_back({place.as<Variable>()->name, i32, 0});
    return with_elements_taken(s, part, take);
  };
  Kernel part =
      generate(job.variant, {&tiled(job.variant, job.entries, {1})}, job.arch, {edit, 0, 1});
  part.parameters.erase(part.parameters.begin() + static_cast<ptrdiff_t>(k.parameters.size()));

  const std::string round = k.fresh("round");
  k.loops[round] = {};
  const Expr rank = variable(round) * kThreads + variable(kThreadIndex);
  Steps steps;
  steps.let(place.as<Variable>()->name, lane_of(own, 0) + rank);
  steps.add(take_in(
      k, part, steps.let(k.fresh("entry"), prelude_value(i32, "few::number_at", {sorted, place}))));
  return For::make(round, 0, (lane_of(own, 1) + (kThreads - 1)) >> Expr(10U), ForType::Serial,
                   Halide::Partition::Never, Halide::DeviceAPI::None,
                   IfThenElse::make(rank < lane_of(own, 1), steps.nested()));
}

}  // namespace

Kernel sort_few(const SortJob& job) {
  Variant& variant = job.variant;
  const std::string& name = job.sort.name;
  const auto if_few = [&](const Expr& value) {
    return folded(select(job.are_few, value, wide(0)));
  };
  const Expr parts =
      host_value(variant, name + ".parts",
                 clamp(min(job.count / kLeastEntriesOfABlock, job.key_count), 1, kMostBlocks));
  const Expr range = as_int(max(ceil_div(job.key_count, parts), 1));
  const Expr listed = as_int(min(job.count, kMostListed));
  const bool has_groups =
      !is_const_zero(job.address(Sort::starts)) || !is_const_zero(job.address(Sort::groups));
  const Expr numbers_groups = has_groups ? folded(job.key_count > job.count) : const_false();
  const Expr mailboxes = variant.allocate_cleared(
      name + ".mailboxes", if_few(select(numbers_groups, 8 * (parts + 1), wide(0))));
  const Expr keys = variant.allocate(name + ".keys", if_few(4 * job.count));

  // Rounds of equal length, so that the last is not mostly empty.
  const int64_t most =
      is_long_to_build(variant, values_of(job.entries.definition->body)[0]) ? 2 : 16;
  const int64_t each =
      std::max<int64_t>(constant_value(ceil_div(job.count, kThreads)).value_or(most), 1);
  const int64_t rounds = (each + most - 1) / most;
  const int unrolled = static_cast<int>((each + rounds - 1) / rounds);
  const Stage& stage = tiled(variant, with_keys_alone(job.entries),
                             {unrolled * kThreads, Binding::serial, unrolled, kThreads});
  const bool has_checks = checks(variant, values_of(job.entries.definition->body)[0]);

  const auto edit = [&](const Stmt& s, Kernel& k) {
    reserve_shared(k, kListsAt + 16 * wide(listed) + 4 * ceil_div(if_few(job.count), 32));
    k.registers.push_back({k.fresh("stretch"), i32, wide(2)});
    const Expr stretch = variable(k.registers.back().name);
    const Expr own_keys = buffer_of(k, "keys", i32, keys);
    const Expr own_mailboxes = buffer_of(k, "mailboxes", u64, mailboxes);
    const Expr sorted = buffer_of(k, "sorted", u64, job.address(Sort::entries));
    Steps steps;
    const Expr part = steps.let(
        k.fresh("part"), prelude_value(i32, "few::own_part",
                                       {variable(kBlockIndex), own_mailboxes, numbers_groups}));
    const Expr first_key =
        steps.let(k.fresh("first_key"), as(i32, min(as(i64, part) * wide(range), job.key_count)));
    steps.add(with_rounds_staggered(
        with_elements_taken(without_checks(s), k,
                            [&](const Expr& position, const Expr& exists, const Values& values) {
                              return prelude_statement("few::take",
                                                       {stretch, own_keys, first_key, range, listed,
                                                        position, exists, values[0]});
                            }),
        k));
    steps.add(prelude_statement(
        "few::sort",
        {stretch, own_keys, buffer_of(k, "spare", u64, job.spare), sorted,
         buffer_of(k, "starts", i32, job.address(Sort::starts)),
         buffer_of(k, "groups", i32, job.address(Sort::groups)), own_mailboxes, numbers_groups,
         part, first_key, as_int(job.count), as_int(job.key_count), as_int(parts), range, listed}));
    if (job.words() > 0) {
      const Expr own = steps.let(k.fresh("own"),
                                 prelude_value(Halide::Int(32, 2), "few::own_entries", {stretch}));
      steps.add(carrying(job, k, sorted, own));
    }
    if (!has_checks) return steps.nested();
    return IfThenElse::make(variable(kBlockIndex) < as_int(parts), steps.nested(),
                            checking(job, stage, k));
  };
  Kernel kernel = generate(variant, {&stage}, job.arch, {edit, kThreads});
  kernel.name = name + "_few";
  kernel.blocks = if_few(parts + (has_checks ? 1 : 0));
  kernel.is_first = true;
  return kernel;
}

}  // namespace heddle::lower
