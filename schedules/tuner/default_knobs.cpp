#include <heddle/default_knobs.h>

#include <set>

#include "dsl/ops/registry/parse.h"
#include "schedules/tuner/review.h"

namespace heddle {
namespace {

// A default is written out only if setting it gives the same code. `varying` names the knobs that
// have failed that test.
tuner::Values written_out(const Definition& definition, const tuner::Values& given,
                          std::set<std::string>& varying) {
  const tuner::Probe probe(definition, given);
  const auto is_same = [&](const tuner::Values& values) {
    try {
      return tuner::Probe(definition, values).hash == probe.hash;
    } catch (const Error&) {
      return false;
    }
  };
  tuner::Values all = given;
  for (const auto& [name, choices] : probe.space) {
    if (varying.count(name) == 0) all.try_emplace(name, choices[0]);
  }
  if (is_same(all)) return all;
  tuner::Values some = given;
  for (const auto& [name, value] : all) {
    if (!some.try_emplace(name, value).second || is_same(some)) continue;
    some.erase(name);
    varying.insert(name);
  }
  return some;
}

std::vector<Tensor> placeholders_of(const Record& record) {
  std::vector<Tensor> typed;
  typed.reserve(record.inputs.size());
  for (const Record::Input& input : record.inputs)
    typed.push_back(registry::parse_placeholder(cat("x=", input.type, "[1]"), input.name));
  return tuner::placeholders_of(record, typed).value_or(std::vector<Tensor>());
}

}  // namespace

std::vector<Record> with_default_knobs(const Tunable& op, std::vector<Record> search) {
  if (search.empty() || search[0].name != op.name) return search;
  try {
    const Tunable then = op.with_options ? op.with_options(search[0].options) : op;
    const std::vector<Tensor> placeholders = placeholders_of(search[0]);
    if (placeholders.empty()) return search;
    const auto review = tuner::Review::of(then, placeholders, search);
    if (!review) return search;
    const Definition definition = then.define(placeholders);
    std::set<std::string> varying;
    for (Record& record : search) {
      if (review->standing(record) != tuner::Standing::outdated)
        record.knobs = written_out(definition, record.knobs, varying);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they are of some other operator
  }
  return search;
}

}  // namespace heddle
