#include "dsl/ir/magnitude.h"

#include <algorithm>
#include <cmath>

#include "dsl/ir/host_values.h"

namespace heddle::ir {
namespace {

Expr whole(double number) {
  return Expr(static_cast<int64_t>(std::min(number, 0x1p62)));
}

}  // namespace

Magnitude::Magnitude(double constant) {
  if (constant > 0) terms_[{}] = constant;
}

Magnitude::Magnitude(const Expr& value, double most) : terms_{{Product{{value, most}}, 1}} {}

Magnitude Magnitude::of_scalar(const Expr& value, double most) {
  Magnitude size;
  size.terms_[{{value, most, true}}] = 1;
  return size;
}

Magnitude Magnitude::operator+(const Magnitude& other) const {
  Magnitude sum = *this;
  for (const auto& [product, coefficient] : other.terms_) sum.terms_[product] += coefficient;
  return sum;
}

Magnitude Magnitude::operator*(const Magnitude& other) const {
  Magnitude result;
  for (const auto& [own, own_coefficient] : terms_) {
    for (const auto& [others, coefficient] : other.terms_) {
      Product product = own;
      product.insert(others.begin(), others.end());
      result.terms_[product] += own_coefficient * coefficient;
    }
  }
  return result;
}

Magnitude Magnitude::or_else(const Magnitude& other) const {
  Magnitude greater = *this;
  for (const auto& [product, coefficient] : other.terms_)
    greater.terms_[product] = std::max(greater.terms_[product], coefficient);
  return greater;
}

bool Magnitude::covers(const Magnitude& other) const {
  return std::all_of(other.terms_.begin(), other.terms_.end(), [&](const auto& term) {
    const auto own = terms_.find(term.first);
    return own != terms_.end() && own->second >= term.second;
  });
}

bool Magnitude::is_constant() const {
  return terms_.size() == terms_.count({});
}

bool Magnitude::has_scalar() const {
  return std::any_of(terms_.begin(), terms_.end(), [](const auto& term) {
    return std::any_of(term.first.begin(), term.first.end(), std::mem_fn(&Factor::is_scalar));
  });
}

bool Magnitude::is_one_size() const {
  double growth = 0;
  for (const auto& [product, coefficient] : terms_) {
    if (product.size() > 1) return false;
    if (!product.empty()) growth += coefficient;
  }
  return growth <= 1;
}

double Magnitude::most() const {
  double sum = 0;
  for (auto [product, term] : terms_) {
    for (const Factor& factor : product) term *= factor.most;
    sum += term;
  }
  return sum;
}

double Magnitude::at_ones() const {
  double sum = 0;
  for (const auto& [product, coefficient] : terms_) sum += coefficient;
  return sum;
}

Expr Magnitude::value() const {
  Expr sum;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    const double coefficient = term->second;
    std::vector<Expr> factors;
    for (const Factor& factor : term->first) factors.push_back(factor.value);
    factors.push_back(whole(std::ceil(coefficient)));
    const Expr part =
        ceil_div(product(factors), coefficient < 1 ? whole(1 / coefficient) : wide(1));
    sum = sum.defined() ? sum + part : part;
  }
  return sum.defined() ? sum : wide(0);
}

}  // namespace heddle::ir
