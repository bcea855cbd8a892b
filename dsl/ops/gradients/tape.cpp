#include "dsl/ops/gradients/tape.h"

#include "dsl/graph/reads.h"

namespace heddle::autodiff {

bool Tape::is_active_read(const Expr& e) const {
  const std::optional<graph::Read> read = graph::as_read(e);
  return read && is_active(read->tensor);
}

bool Tape::varies(const Expr& e) const {
  return varies_with(e, [&](const Expr& part) { return is_active_read(part); });
}

void Tape::flow(const std::string& reader, const Domain& domain,
                const std::vector<std::pair<Expr, Seed>>& roots) {
  const auto is_source = [&](const Expr& e) { return is_active_read(e); };
  for (const auto& [source, seed] : pull_back(reader, roots, is_source)) {
    const graph::Read read = graph::as_read(source).value();
    add(read.tensor, {reader, domain, read.index, seed});
  }
}

void Tape::add(const Tensor& x, Share share) {
  if (!is_active(x)) return;
  Expr& value = share.seed.gradient.value;
  value = ir::as(gradient_type(x.type()), value);
  shares_[graph::id_of(x)].push_back(std::move(share));
}

void Tape::add(const Tensor& x, const Gradient& gradient) {
  const Domain domain = domain_of(x.shape());
  const Index index = coordinates_of(domain);
  add(x, {x.name(), in_memory_order(domain, x.layout()), index, gradient.at(index)});
}

std::vector<Share> Tape::take_shares(const Tensor& x) {
  return std::exchange(shares_[graph::id_of(x)], {});
}

}  // namespace heddle::autodiff
