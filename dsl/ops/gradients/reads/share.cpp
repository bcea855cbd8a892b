#include "dsl/ops/gradients/reads/share.h"

#include <algorithm>

#include "dsl/graph/reads.h"
#include "dsl/ops/gradients/reads/gather.h"
#include "dsl/ops/gradients/reads/runs.h"
#include "dsl/ops/gradients/reads/scatter.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

class Total {
 public:
  Total(const Tensor& x, const std::vector<Tensor>& forward)
      : x_(x), forward_(forward), name_("grad_" + x.name()), target_(domain_of(x.shape())) {}

  void add(const Share& given) {
    const std::optional<Share> tidy = tidied(given);
    if (!tidy) return;
    const std::string name = name_ + "_sum";
    Share share = with_broadcasts_summed(name, *tidy);
    std::optional<Gathered> all = gathered(name, share, target_, x_.layout());
    if (!all) all = gathered(name, with_coordinates_resolved(share), target_, x_.layout());
    if (const auto joined = all ? std::nullopt : with_runs_joined(share, target_))
      all = gathered(name, *joined, target_, x_.layout());
    if (all) {
      for (const Seed& addend : all->addends) add(addend);
      requirements_.insert(requirements_.end(), all->requirements.begin(), all->requirements.end());
    } else if (const auto sum = summed_by_grouping(name, share, target_, forward_)) {
      add(Seed{{{}, *sum}, true});
    } else {
      to_scatter_.push_back(std::move(share));
    }
  }

  Gradient result(bool is_rounded) const {
    const Type wide = gradient_type(x_.type());
    const Expr dense = dense_.defined() ? dense_ : make_zero(wide);
    if (to_scatter_.empty()) {
      const Type type = is_rounded ? x_.type() : exact_type(dense);
      // A result that is a placement already need not be copied, which would be one more pass.
      const std::optional<Tensor> whole = tensor_that_is(converted_to(type, dense));
      const bool serves = whole && (!is_rounded || whole->node().is<graph::Placement>());
      return {serves ? *whole : as_map(dense, type), is_masked_};
    }
    // One scatter can round its own sums, if what it adds to is exact.
    const bool is_last =
        to_scatter_.size() == 1 && (!dense_.defined() || exact_type(dense) == x_.type());
    const bool only_moves =
        is_last && !dense_.defined() && is_one_to_one(to_scatter_[0], x_.shape());
    const Type type = is_last && is_rounded ? x_.type()
                      : only_moves          ? exact_type(to_scatter_[0].seed.gradient.value)
                                            : wide;
    Tensor sum = as_map(dense, type, "_start");
    for (const Share& share : to_scatter_)
      sum = scattered(name_, sum, !dense_.defined() && &share == to_scatter_.data(), share);
    if (is_rounded && type != x_.type()) sum = as_map(sum(coordinates_of(target_)), x_.type());
    return {sum, is_masked_};
  }

 private:
  void add(const Seed& addend) {
    const Expr value = or_zero(addend.gradient);
    dense_ = dense_.defined() ? dense_ + value : value;
    is_masked_ = is_masked_ && (addend.is_masked || !addend.gradient.guard.empty());
  }

  Tensor as_map(const Expr& element, Type type, const char* suffix = "") const {
    return map_over(name_ + suffix, target_, converted_to(type, element), x_.layout(),
                    requirements_);
  }

  std::optional<Tensor> tensor_that_is(const Expr& element) const {
    const std::optional<graph::Read> read = graph::as_read(element);
    const bool is_whole = read && read->tensor.layout() == x_.layout() && requirements_.empty() &&
                          graph_equal(bundle_of(read->tensor.shape()), bundle_of(x_.shape())) &&
                          graph_equal(bundle_of(read->index), bundle_of(coordinates_of(target_)));
    return is_whole ? std::optional(read->tensor) : std::nullopt;
  }

  const Tensor& x_;
  const std::vector<Tensor>& forward_;
  std::string name_;
  Domain target_;
  Expr dense_;  // the sum of what is gathered
  bool is_masked_ = true;
  std::vector<Share> to_scatter_;
  std::vector<Requirement> requirements_;
};

}  // namespace

Seed Gradient::at_checked(const Index& index, Guard guard) const {
  Index narrow;
  for (const Expr& coordinate : index) {
    const Expr size = cast(coordinate.type(), tensor.size(static_cast<int>(narrow.size())));
    guard.push_back({coordinate >= 0 && coordinate < size, true});
    narrow.push_back(cast(i32, coordinate));
  }
  return at(narrow, guard);
}

Gradient total_of(const Tensor& x, const std::vector<Share>& shares, bool is_rounded,
                  const std::vector<Tensor>& forward) {
  Total total(x, forward);
  for (const Share& share : shares) total.add(share);
  return total.result(is_rounded);
}

}  // namespace heddle::autodiff
