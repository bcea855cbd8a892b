#include "dsl/lower/launches/parts.h"

#include <algorithm>

#include "dsl/stages/limit_inlining.h"

namespace heddle::lower {
namespace {

void add_parameter(Kernel& k, const KernelParameter& parameter) {
  const auto is_it = [&](const KernelParameter& other) { return other.name == parameter.name; };
  const auto known = std::find_if(k.parameters.begin(), k.parameters.end(), is_it);
  if (known == k.parameters.end()) {
    k.parameters.push_back(parameter);
  } else {
    known->is_written = known->is_written || parameter.is_written;
  }
}

}  // namespace

Expr buffer_of(Kernel& k, const std::string& name, Type type, const Expr& address,
               bool is_written) {
  add_parameter(k, {name + "#", type, address, true, is_written});
  return variable(name + "#", i64);
}

Expr address_of(const Variant& variant, const Tensor& tensor) {
  if (variant.graph().find(tensor) == nullptr) return wide(0);
  return variable(variant.storage(tensor).buffer(), i64);
}

Expr reserve_shared(Kernel& k, const Expr& bytes) {
  k.shared.push_back({k.fresh("reserved"), u32, ceil_div(bytes, 4)});
  return variable(k.shared.back().name, i64);
}

Expr as_int(const Expr& value) {
  return folded(cast(i32, value));
}

Expr host_value(Variant& variant, const std::string& name, const Expr& value) {
  if (constant_value(value)) return folded(value);
  variant.host().define(name, value);
  return variable(name, value.type());
}

Expr bits_to_count(const Expr& count, int least, int most) {
  return folded(clamp(wide(division_shift(max(wide(count), 1))), least, most));
}

Expr power_of_two(const Expr& bits, int most) {
  Expr power = wide(1);
  for (int bit = 1; bit <= most; ++bit) power = folded(select(bits >= bit, wide(1 << bit), power));
  return power;
}

const Stage& tiled(Variant& variant, const Stage& stage, const Tiling& tiling) {
  Stage own = stage;
  own.redefine(stage.definition);
  const auto [tiles, tile] = own.split(0, tiling.tile, Tail::guard);
  const int round = own.split(tile, tiling.unrolled * tiling.threads, Tail::guard).second;
  const auto [step, thread] = own.split(round, tiling.threads, Tail::guard);
  own.loops[tiles].binding = tiling.outermost;
  own.loops[step].binding = Binding::unrolled;
  if (tiling.threads > 1) own.loops[thread].binding = Binding::thread_x;
  return variant.keep(std::move(own));
}

bool is_long_to_build(const Variant& variant, const Expr& e) {
  constexpr int kMostOperations = 200;
  const Expr body = written_out(variant.graph(), e);
  return variant.kind().allowed.empty() || calls(body, Intrinsic::fold) ||
         operations_in(body) > kMostOperations;
}

Stmt with_elements_taken(const Stmt& s, const Kernel& k, const Taker& take) {
  const std::vector<Result>& results = k.root.results;
  Values values(results.size());
  size_t seen = 0;
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || !k.is_global(store->name)) return Stmt();
    for (const Result& result : results) {
      if (k.variant.storage(result.tensor).buffer() == store->name)
        values[result.tensor.output()] = store->value;
    }
    if (++seen % results.size() != 0) return Evaluate::make(0);
    return take(as(i32, store->index), store->predicate, values);
  });
}

Stmt with_block_index(const Stmt& s, const Expr& block) {
  return rewrite(s, [&](const Expr& e) {
    const auto* var = e.as<Variable>();
    return var != nullptr && var->name == kBlockIndex ? block : Expr();
  });
}

Stmt take_in(Kernel& whole, const Kernel& part, const Expr& block) {
  for (const KernelParameter& parameter : part.parameters) add_parameter(whole, parameter);
  whole.shared.insert(whole.shared.end(), part.shared.begin(), part.shared.end());
  whole.registers.insert(whole.registers.end(), part.registers.begin(), part.registers.end());
  whole.loops.insert(part.loops.begin(), part.loops.end());
  for (const auto& [buffer, bytes] : part.aligned_bytes) {
    int& known = whole.aligned_bytes.try_emplace(buffer, bytes).first->second;
    known = std::max(known, bytes);
  }
  return with_block_index(part.body, block);
}

}  // namespace heddle::lower
