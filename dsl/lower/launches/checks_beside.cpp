// A stage that only checks data has no reader to wait for it, so it needs no launch of its own. Its
// blocks come first in the launch of another stage.
#include <algorithm>

#include "dsl/lower/generate.h"
#include "dsl/lower/launches/launches.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

// `always`: the launch has these blocks even where it would have none of its own.
void add_blocks(Kernel& k, const Stage& checks, int part, bool always) {
  const auto threads = static_cast<int>(k.block.threads());
  const Stage& stage = tiled(k.variant, checks, {threads, Binding::block_x, 1, threads});
  const auto unchanged = [](const Stmt& s, Kernel&) { return s; };
  const Kernel checking = generate(k.variant, {&stage}, k.arch, {unchanged, threads, part});
  const Expr own = k.blocks, block = variable(kBlockIndex);
  k.parameters.push_back({k.fresh("checking_blocks"), i32, checking.blocks});
  const Expr added = variable(k.parameters.back().name);
  k.blocks = folded(always ? own + checking.blocks : select(own > 0, own + checking.blocks, own));
  Steps steps;
  steps.add(with_block_index(k.body, steps.let(k.fresh("block"), block - added)));
  k.body = IfThenElse::make(block < added, take_in(k, checking, block), steps.nested());
}

}  // namespace

bool runs_beside_another(const Variant& variant, const Stage& stage) {
  // A store in place must wait for the checks.
  return stage.runs_beside &&
         is_const_one(variant.may_commit({variant.graph().find(*stage.runs_beside)}));
}

void add_checks_beside(Variant& variant, const Variant::Step& step, std::vector<Kernel>& kernels) {
  const bool sorts = step.root->definition->is<Sort>();
  int part = 3;
  for (const Stage& stage : variant.graph().stages) {
    if (!runs_beside_another(variant, stage) || !step.root->computes(*stage.runs_beside)) continue;
    for (Kernel& kernel : kernels) {
      if (sorts ? kernel.is_first : &kernel == &kernels.back())
        add_blocks(kernel, stage, part, !sorts);
    }
    ++part;
  }
}

}  // namespace heddle::lower
