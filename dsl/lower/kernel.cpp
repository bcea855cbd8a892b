#include "dsl/lower/kernel.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "dsl/stages/nest_text.h"

namespace heddle::lower {

const LocalArray* Kernel::find(const std::vector<LocalArray>& arrays, const std::string& name) {
  const auto at = std::find_if(arrays.begin(), arrays.end(),
                               [&](const LocalArray& array) { return array.name == name; });
  return at == arrays.end() ? nullptr : &*at;
}

bool Kernel::is_global(const std::string& buffer) const {
  return variant.host().find(buffer) != nullptr;
}

int Kernel::access_width(const std::string& buffer, Type type,
                         const ModulusRemainder& index) const {
  const auto guarded = aligned_bytes.find(buffer);
  const int bytes = guarded != aligned_bytes.end() ? guarded->second : kWidestAccess;
  return std::gcd(std::gcd(index.modulus, index.remainder),
                  std::gcd(type.lanes(), bytes / type.bytes()));
}

Expr Kernel::rank_in_cluster() const {
  return cluster_blocks == 1 ? Expr(0) : variable(kBlockIndex) % cluster_blocks;
}

std::string Kernel::fresh(const std::string& hint) {
  return cat(hint_of(hint), "#", names_++, std::string(fitting.part, '#'));
}

Expr Kernel::named(Steps& steps, const std::string& hint, const Expr& value) {
  if (is_const(value) || value.as<Variable>() != nullptr || variant.host().can_evaluate(value))
    return value;
  return steps.let(fresh(hint), value);
}

void Kernel::apply(const char* pass, const std::function<Stmt()>& run) {
  const auto start = std::chrono::steady_clock::now();
  body = run();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  history.push_back({pass, time.count(), body});
}

void Kernel::refuse(const Stage* stage, const std::string& problem, const std::string& fix) const {
  refuse_schedule(variant.graph(), stage != nullptr ? *stage : root, problem, fix);
}

}  // namespace heddle::lower
