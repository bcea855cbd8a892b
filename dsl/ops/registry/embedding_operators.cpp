#include <heddle/embedding.h>
#include <heddle/math.h>

#include <cmath>

#include "dsl/ops/registry/families.h"
#include "dsl/ops/registry/stored_grouping.h"

namespace heddle::registry {
namespace {

using Tensors = std::vector<Tensor>;

Tensor named(const Tensors& in, const std::string& name) {
  return find_named(in, name).value();
}

Bags bags_of(const Tensors& in, const Options& options) {
  Bags bags{named(in, "index"), find_named(in, "offsets"), find_named(in, "weights"),
            options.flag("include_last_offset", false)};
  if (options.has("padding_idx")) bags.padding_idx = options.integer("padding_idx");
  bags.grouping = grouping_in(in);
  return bags;
}

BagMode mode_option(const Options& options) {
  if (!options.has("mode")) return BagMode::mean;
  return static_cast<BagMode>(options.choice("mode", {"sum", "mean", "max"}));
}

// An optimizer's numbers are scalars of its module, unless a bundle is compiled with their values.
class Optimizer {
 public:
  explicit Optimizer(const Options& options) : options_(options) {}

  Expr rate(const std::string& name, const char* otherwise, double least = 0) {
    const double value = parse_real(text(name, otherwise), name);
    if (!std::isfinite(value) || value < least)
      refuse_value(name, " must be finite", least == 0 ? " and not negative" : "", ", not ",
                   text(name, otherwise));
    return scalar(name, otherwise, constant(f32, value));
  }

  Expr count(const std::string& name, const char* otherwise, int64_t least = 0) {
    return scalar(name, otherwise, Expr(parse_integer(text(name, otherwise), name, least)));
  }

  Applied finish(const char* name, const Tensors& in, const std::vector<std::string>& state_names,
                 const UpdateRule& rule) {
    Rounding rounding{options_.choice("rounding", {"nearest", "stochastic"}) == 1};
    if (rounding.is_stochastic)
      rounding = {true, count("seed", "0", INT64_MIN), count("iter", "0")};
    Tensors state;
    for (const std::string& each : state_names) state.push_back(named(in, each));
    const Tensors results =
        update_rows(name, state, bags_of(in, options_), named(in, "grad"), rule, rounding);
    for (size_t i = 0; i < state.size(); ++i)
      applied_.outputs.push_back(in_place(state[i], results[i]));
    return applied_;
  }

 private:
  std::string text(const std::string& name, const char* otherwise) const {
    return options_.has(name) ? options_.text(name) : otherwise;
  }

  Expr scalar(const std::string& name, const char* otherwise, const Expr& value) {
    if (options_.fixes_scalars && options_.has(name)) return value;
    Scalar given(name, value.type());
    if (applied_.values.emplace(name, text(name, otherwise)).second)
      applied_.scalars.emplace_back(given);
    return given;
  }

  const Options& options_;
  Applied applied_;
};

Applied define_bag(const Tensors& in, const Options& options) {
  return {{}, {{"out", embedding_bag(in[0], bags_of(in, options), mode_option(options))}}};
}

Applied define_group_bags(const Tensors& in, const Options& options) {
  return storing(group_bags("group_bags", in[0], bags_of(in, options)));
}

Applied define_bag_backward(const Tensors& in, const Options& options) {
  return {{},
          {{"out", embedding_bag_backward(in[0], bags_of(in, options), named(in, "grad"),
                                          mode_option(options))}}};
}

Applied define_adagrad(const Tensors& in, const Options& options) {
  Optimizer optimizer(options);
  Adagrad rule{optimizer.rate("lr", "0.01"), optimizer.rate("eps", "1e-8")};
  rule.decay = static_cast<Decay>(options.choice("decay", {"none", "l2", "decoupled"}));
  if (rule.decay != Decay::none) rule.weight_decay = optimizer.rate("weight_decay", "0");
  return optimizer.finish("rowwise_adagrad", in, {"table", "moment"}, rowwise_adagrad(rule));
}

Applied define_ensemble(const Tensors& in, const Options& options) {
  Optimizer optimizer(options);
  EnsembleAdagrad rule{optimizer.rate("lr", "0.01"),
                       optimizer.rate("eps", "1e-8"),
                       optimizer.rate("momentum", "0.9", -HUGE_VAL),
                       optimizer.count("step_ema", "10000", 1),
                       optimizer.count("step_swap", "10000", 1),
                       optimizer.count("step_start", "0", INT64_MIN),
                       optimizer.count("iter", "0")};
  if (options.has("step_mode"))
    rule.step_mode =
        static_cast<StepMode>(options.choice("step_mode", {"none", "counter", "iter"}));
  return optimizer.finish("ensemble_rowwise_adagrad", in,
                          {"table", "moment", "average", "row_counter", "prev_iter"},
                          ensemble_rowwise_adagrad(rule));
}

std::vector<Option> joined(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Entries embedding_operators() {
  const std::vector<Option> bags{
      {"include_last_offset", "true if the last offset ends the last bag"},
      {"padding_idx", "a row that bags leave out; negative counts from the end"}};
  const auto pooling = joined({{"mode", "sum, mean (default) or max"}}, bags);
  const auto stepping = joined({{"lr", "default 0.01"},
                                {"eps", "default 1e-8"},
                                {"rounding", "to bf16: nearest (default) or stochastic"},
                                {"seed", "of stochastic rounding (default 0)"},
                                {"iter", "the number of this step (default 0)"}},
                               bags);
  const std::vector<std::string> optional{"offsets", "weights"};
  return {
      {"embedding_bag",
       "Pools each bag of a table's rows into one row.",
       {"table", "index", "offsets", "weights"},
       pooling,
       define_bag,
       !kOnlyMovesData,
       optional},
      taking_a_grouping({"embedding_bag_backward",
                         "The dense gradient of embedding_bag, for the table.",
                         {"table", "index", "offsets", "grad", "weights"},
                         pooling,
                         define_bag_backward,
                         !kOnlyMovesData,
                         optional}),
      taking_a_grouping(
          {"rowwise_adagrad",
           "One step of Adagrad, with one moment for each row, on the rows that the bags name.",
           {"table", "moment", "index", "offsets", "grad", "weights"},
           joined(stepping,
                  {{"decay", "none (default), l2 or decoupled"}, {"weight_decay", "default 0"}}),
           define_adagrad,
           !kOnlyMovesData,
           optional}),
      taking_a_grouping(
          {"ensemble_rowwise_adagrad",
           "One step of rowwise_adagrad that also keeps a moving average of each row.",
           {"table", "moment", "average", "row_counter", "prev_iter", "index", "offsets", "grad",
            "weights"},
           joined(stepping, {{"momentum", "default 0.9"},
                             {"step_ema", "default 10000"},
                             {"step_swap", "default 10000"},
                             {"step_start", "default 0"},
                             {"step_mode", "none, counter or iter (default)"}}),
           define_ensemble,
           !kOnlyMovesData,
           optional}),
      {"group_bags",
       "Sorts the entries of bags once, for later calls of embedding_bag_backward and the "
       "optimizers.",
       {"table", "index", "offsets"},
       bags,
       define_group_bags,
       !kOnlyMovesData,
       {"offsets"}},
  };
}

}  // namespace heddle::registry
