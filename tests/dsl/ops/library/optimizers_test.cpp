#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using Doubles = std::vector<double>;

// Bags of uneven length. Rows that are late in the table are rare, so their counters fall behind.
struct Batch {
  Batch(int64_t rows, int64_t width, int64_t entries, int hot_percent = 0)
      : index(tabulate(i64, {entries},
                       [&](const Sizes&) {
                         return static_cast<double>(random_below(100) < hot_percent
                                                        ? 0
                                                        : random_below(1 + random_below(rows)));
                       })),
        offsets(Array::of(i32, {4}, {0, 1, 1, std::floor(0.5 * static_cast<double>(entries))})),
        weights(random_values(f32, {entries})),
        grad(random_values(bf16, {4, width})) {}

  std::map<int64_t, Doubles> gradients(bool is_weighted = false) const {
    const int64_t width = grad.shape()[1];
    std::map<int64_t, Doubles> sums;
    for (int64_t e = 0, bag = 0; e < index.count(); ++e) {
      while (bag < 3 && offsets.get(bag + 1) <= static_cast<double>(e)) ++bag;
      Doubles& sum = sums.try_emplace(static_cast<int64_t>(index.get(e)), width).first->second;
      for (int64_t j = 0; j < width; ++j)
        sum[j] += grad.get(bag * width + j) * (is_weighted ? weights.get(e) : 1);
    }
    return sums;
  }

  Array index, offsets, weights, grad;
};

Array in_fp64(const Array& array) {
  return Array::of(f64, array.shape(), array.values());
}

// Updates the moment, and gives the step.
double step_size(const Array& moment, int64_t row, const Doubles& h, double lr) {
  moment.set(row, moment.get(row) + std::inner_product(h.begin(), h.end(), h.begin(), 0.0) /
                                        static_cast<double>(h.size()));
  return lr / (std::sqrt(moment.get(row)) + 1e-8);
}

void model_adagrad(const Array& table, const Array& moment,
                   const std::map<int64_t, Doubles>& gradients, Decay decay) {
  for (const auto& [row, g] : gradients) {
    const int64_t first = row * table.shape()[1];
    Doubles h = g;
    for (size_t j = 0; decay == Decay::l2 && j < g.size(); ++j)
      h[j] += 0.25 * table.get(first + static_cast<int64_t>(j));
    const double s = step_size(moment, row, h, 0.125);
    const double c = decay == Decay::none ? 1 : 1 - 0.25 * (decay == Decay::l2 ? s : 0.125);
    for (int64_t j = 0; j < table.shape()[1]; ++j)
      table.set(first + j, c * table.get(first + j) - s * g[j]);
  }
}

// With E = 3, S = 4 and step_start = 10. Returns the pairs of flags that its rows took.
std::set<int> model_ensemble(const std::vector<Array>& state, const Batch& batch, StepMode mode,
                             double momentum, double t) {
  const auto& [table, moment, average, counter, previous] =
      std::tie(state[0], state[1], state[2], state[3], state[4]);
  std::set<int> taken;
  for (const auto& [row, g] : batch.gradients()) {
    const double s = step_size(moment, row, g, 0.125), b = std::abs(momentum), r = counter.get(row),
                 p = previous.get(row);
    double ema = 0, swap = 0, c = b;
    if (mode == StepMode::counter) {
      counter.set(row, r + 1);
      ema = std::floor((r + 1) / 3) - std::floor(r / 3);
      swap = std::floor((r + 1) / 4) - std::floor(r / 4);
    } else if (mode == StepMode::iter) {
      ema = momentum > 0 ? std::floor(t / 3) - std::floor(r / 3) : std::floor((t - r) / 3);
      swap = momentum > 0 ? std::floor(t / 4) - std::floor(p / 4) : std::floor((t - p) / 4);
      if (ema >= 1) c = std::pow(b, momentum > 0 ? ema : (t - r) / 3);
      if (ema >= 1) counter.set(row, t);
      if (t > 10 && swap >= 1) previous.set(row, t);
    }
    taken.insert((ema >= 1 ? 1 : 0) + (t > 10 && swap >= 1 ? 2 : 0));
    for (int64_t j = 0, at = row * table.shape()[1]; j < table.shape()[1]; ++j, ++at) {
      table.set(at, table.get(at) - s * g[j]);
      if (ema >= 1)
        average.set(at, (1 - c) * table.get(at) + c * average.get(at) + (b - c) * s * g[j]);
      if (t > 10 && swap >= 1) table.set(at, average.get(at));
    }
  }
  return taken;
}

class Optimizers : public OnEachTarget {
 protected:
  struct Setup {
    Rounding rounding = {};
    Knobs knobs = {};
    bool is_weighted = false, is_symbolic = false;
  };

  // It takes the state, the batch's four tensors and the step number.
  static Module stepper(const std::vector<Array>& state, const Batch& batch, const UpdateRule& rule,
                        const Setup& setup) {
    const auto declare = setup.is_symbolic ? symbolic_like : like;
    std::vector<Tensor> old;
    for (const Array& array : state)
      old.push_back(declare("state" + std::string(1, static_cast<char>('a' + old.size())), array));
    const Tensor weights = declare("weights", batch.weights), grad = declare("grad", batch.grad);
    const Bags bags{declare("index", batch.index), declare("offsets", batch.offsets),
                    setup.is_weighted ? std::optional(weights) : std::nullopt};
    const std::vector<Tensor> updated = update_rows("step", old, bags, grad, rule, setup.rounding);
    std::vector<Argument> arguments;
    for (size_t i = 0; i < old.size(); ++i) arguments.push_back(in_place(old[i], updated[i]));
    arguments.insert(arguments.end(),
                     {bags.index, *bags.offsets, weights, grad, Scalar("iter", i64)});
    return built(default_schedule(updated, setup.knobs), arguments);
  }

  static void step(const Module& module, const std::vector<Array>& state, const Batch& batch,
                   int iter = 0) {
    std::vector<Value> inputs(state.begin(), state.end());
    inputs.insert(inputs.end(), {batch.index, batch.offsets, batch.weights, batch.grad, iter});
    module.run(inputs);
  }

  static UpdateRule adagrad(Decay decay) { return rowwise_adagrad({0.125F, 1e-8F, 0.25F, decay}); }

  static UpdateRule sgd(float lr) {
    return [lr](const Rows& rows) {
      const Tensor& g = rows.gradient;
      return std::vector<NewRows>{
          compute("sgd", g.shape(), [&](const Index& i) { return rows.state[0](i) - lr * g(i); })};
    };
  }
};
INSTANTIATE_TEST_SUITE_P(, Optimizers,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(Optimizers, AdagradFollowsAnFp64ModelFor200Steps) {
  for (const Decay decay : {Decay::none, Decay::l2, Decay::decoupled}) {
    const int64_t rows = decay == Decay::l2 ? 12 : 40;
    const std::vector state{random_values(f32, {rows, 8}), Array(f32, {rows})};
    const std::vector model{in_fp64(state[0]), in_fp64(state[1])};
    const bool is_weighted = decay == Decay::decoupled;
    const Module module = stepper(state, Batch(rows, 8, 20), adagrad(decay), {{}, {}, is_weighted});
    for (int iter = 0; iter < 200; ++iter) {
      const Batch batch(rows, 8, 20);
      step(module, state, batch);
      model_adagrad(model[0], model[1], batch.gradients(is_weighted), decay);
    }
    for (const int which : {0, 1}) EXPECT_TRUE(close_to(state[which], model[which], 2e-5, 2e-5));
  }
}

TEST_P(Optimizers, TheEnsembleFollowsAnFp64ModelFor200StepsInEveryMode) {
  for (const auto& [mode, momentum] : {std::pair{StepMode::none, 0.75F},
                                       {StepMode::counter, 0.75F},
                                       {StepMode::iter, 0.75F},
                                       {StepMode::iter, -0.75F}}) {
    const std::vector state{random_values(f32, {24, 32}), Array(f32, {24}),
                            random_values(f32, {24, 32}), Array(f32, {24}), Array(f32, {24})};
    std::vector<Array> model;
    std::transform(state.begin(), state.end(), std::back_inserter(model), in_fp64);
    const Module module = stepper(
        state, Batch(24, 32, 20),
        ensemble_rowwise_adagrad({0.125F, 1e-8F, momentum, 3, 4, 10, Scalar("iter", i64), mode}),
        {});
    size_t most_at_once = 0;
    for (int iter = 1; iter <= 200; ++iter) {
      const Batch batch(24, 32, 20);
      // Once, four rows of the one block are set up to take the four pairs of flags.
      for (int row = 0; iter == 11 && row < 4; ++row) {
        batch.index.set(row, row);
        for (const std::vector<Array>* each : {&state, &std::as_const(model)}) {
          (*each)[3].set(row,
                         mode == StepMode::counter ? std::array{0, 2, 3, 11}[row] : row % 2 * 11);
          (*each)[4].set(row, row < 2 ? 11 : 0);
        }
      }
      step(module, state, batch, iter);
      most_at_once =
          std::max(most_at_once, model_ensemble(model, batch, mode, momentum, iter).size());
    }
    for (size_t which = 0; which < 5; ++which)
      EXPECT_TRUE(close_to(state[which], model[which], 5e-5, 5e-5)) << "state " << which;
    EXPECT_EQ(most_at_once, mode == StepMode::none ? 1 : 4);
    if (!runs_kernels() || mode == StepMode::none) continue;
    EXPECT_THAT(module.cuda_source(), HasSubstr("// 1 blocks; thread_x 4, thread_y 32"));
    EXPECT_THAT(module.loops(), HasSubstr("compute should_ema in one thread, and broadcast it"));
    EXPECT_THAT(module.loops(), HasSubstr("compute should_swap in one thread, and broadcast it"));
  }
}

TEST_P(Optimizers, ARowOfAnyWidthTakesPartOfAWarpAWarpOrABlock) {
  struct Case {
    int64_t width;
    int row_threads;
    const char* block;
  };
  for (const auto [width, row_threads, block] : {Case{1, 512, "; thread_y 128"},
                                                 {3, 512, "thread_x 4, thread_y 32"},
                                                 {128, 4, "thread_x 4, thread_y 32"},
                                                 {1028, 32, "thread_x 32, thread_y 4"},
                                                 {1028, 512, "; thread_x 288\n"}}) {
    SCOPED_TRACE(block);
    const Batch batch(9, width, 150, 70);
    const std::vector state{random_values(bf16, {9, width}),
                            tabulate(width == 3 ? bf16 : f32, {9}, [](const Sizes&) { return 2; })};
    const std::vector model{in_fp64(state[0]), in_fp64(state[1])};
    const Module module = stepper(state, batch, adagrad(Decay::l2),
                                  {{}, {{"row_threads", row_threads}, {"fold_threads", 128}}});
    step(module, state, batch);
    model_adagrad(model[0], model[1], batch.gradients(), Decay::l2);
    for (const int which : {0, 1})
      EXPECT_TRUE(close_to(state[which], model[which], kOneRounding, 1e-6));
    if (runs_kernels()) EXPECT_THAT(module.cuda_source(), HasSubstr(block));
  }
}

TEST_P(Optimizers, OneModuleTakesAnyBatchAndAFaultLeavesAllStateUntouched) {
  std::optional<Module> module;
  for (const auto& [rows, width] : {std::pair{100'000, 16}, {5, 7}}) {
    const Batch batch(rows, width, 1100, 95);
    const std::vector state{random_values(f32, {rows, width}), Array(f32, {rows})};
    const std::vector model{in_fp64(state[0]), in_fp64(state[1])};
    if (!module) module = stepper(state, batch, adagrad(Decay::none), {{}, {}, false, true});
    const double last = batch.index.get(1099);
    batch.index.set(1099, rows);
    EXPECT_THAT([&] { step(*module, state, batch); },
                refuses("step: index holds " + std::to_string(rows) + " at position 1099"));
    batch.index.set(1099, last);
    batch.offsets.set(2, 0);
    EXPECT_THAT([&] { step(*module, state, batch); },
                refuses("offsets holds 0 at position 2, which runs backwards from 1"));
    batch.offsets.set(2, 1);
    for (const int which : {0, 1}) EXPECT_TRUE(close_to(state[which], model[which], 0, 0));
    step(*module, state, batch);
    model_adagrad(model[0], model[1], batch.gradients(), Decay::none);
    for (const int which : {0, 1}) EXPECT_TRUE(close_to(state[which], model[which], 1e-5, 1e-6));
    EXPECT_LT(module->workspace_bytes(
                  {state[0], state[1], batch.index, batch.offsets, batch.weights, batch.grad, 0}),
              1100 * 48);
  }
}

TEST_P(Optimizers, AUsersRuleNeedsNoChangeToTheLibrary) {
  const Batch batch(30, 8, 25);
  const std::vector state{eighths(f32, {30, 8})};
  const Array want = in_fp64(state[0]);
  for (const auto& [row, g] : batch.gradients()) {
    for (int64_t j = 0; j < 8; ++j) want.set(row * 8 + j, want.get(row * 8 + j) - 0.5 * g[j]);
  }
  step(stepper(state, batch, sgd(0.5F), {}), state, batch);
  EXPECT_TRUE(close_to(state[0], want, 1e-6, 1e-6));
}

TEST_P(Optimizers, ARuleInTensorAlgebraStoresNoGradient) {
  const Batch batch(30, 8, 25);
  const UpdateRule scaled = [](const Rows& rows) {
    const Tensor &g = rows.gradient, squares = (g * g).sum(1).unsqueeze(1);
    return std::vector<NewRows>{rows.state[0] - g / sqrt(squares + 1)};
  };
  const std::vector state{eighths(f32, {30, 8})};
  const Array want = in_fp64(state[0]);
  for (const auto& [row, g] : batch.gradients()) {
    const double scale = std::sqrt(std::inner_product(g.begin(), g.end(), g.begin(), 1.0));
    for (int64_t j = 0; j < 8; ++j) want.set(row * 8 + j, want.get(row * 8 + j) - g[j] / scale);
  }
  const Module module = stepper(state, batch, scaled, {});
  step(module, state, batch);
  EXPECT_TRUE(close_to(state[0], want, 1e-6, 1e-6));
  if (runs_kernels()) EXPECT_THAT(module.loops(), HasSubstr("compute gradient in registers"));
}

TEST_P(Optimizers, StochasticRoundingKeepsWhatNearestLosesAndIgnoresTheSchedule) {
  Batch batch(4, 512, 4);
  batch.index = Array::of(i64, {4}, {0, 1, 2, 3});
  batch.grad = tabulate(bf16, {4, 512}, [](const Sizes&) { return -1; });
  const auto trained = [&](const Setup& setup) {
    const std::vector state{tabulate(bf16, {4, 512}, [](const Sizes&) { return 1; })};
    const Module module = stepper(state, batch, sgd(0x1p-10F), setup);
    for (int iter = 0; iter < 64; ++iter) step(module, state, batch, iter);
    return state[0];
  };
  EXPECT_THAT(trained({}).values(), ::testing::Each(1));
  const Rounding seeded{true, 5, Scalar("iter", i64)};
  const Array table = trained({seeded});
  // Each element rises by 2^-7 in 64 trials of chance 1/8: 8 times, with a variance of 7.
  double mean = 0, variance = 0;
  for (const double value : table.values()) {
    mean += (value - 1) * 128 / 2048;
    variance += std::pow((value - 1) * 128 - 8, 2) / 2048;
  }
  EXPECT_NEAR(mean, 8, 4 * std::sqrt(7.0 / 2048));
  EXPECT_NEAR(variance, 7, 1);
  EXPECT_TRUE(same_bits(trained({seeded, {{"fold_vectors", 2}, {"fold_threads", 64}}}), table));
  EXPECT_FALSE(same_bits(trained({{true, 6, seeded.iter}}), table));
}

TEST_P(Optimizers, StochasticRoundingIsUnbiasedOverAllWordsAndKeepsSpecialValues) {
  const Tensor x = placeholder("x", {6}, f32);
  const Tensor y = compute("y", {6, 65'536}, [&](const Expr& i, const Expr& word) {
    return round_stochastically(x(i), Halide::cast(u32, word) << 16);
  });
  const Array input = Array::of(f32, {6}, {1.2345678, -3e-39, 0.5, -0.0, -INFINITY, NAN});
  *static_cast<uint32_t*>(input.address(5)) = 0x7FFFFFFF;
  const Doubles all = built({x, y}).run({input})[0].values();
  const Array means = tabulate(f64, {6}, [&](const Sizes& i) {
    return std::accumulate(all.begin() + i[0] * 65'536, all.begin() + (i[0] + 1) * 65'536, 0.0) /
           65'536;
  });
  EXPECT_TRUE(close_to(means, in_fp64(input), 0, 0));
}

TEST(OptimizerErrors, NameTheirCause) {
  const Tensor table = placeholder("table", {3, 2}, bf16), grad = placeholder("grad", {2, 2}, f32);
  const Bags bags{placeholder("index", {2, 4}, i64)};
  const auto update = [&](const Tensor& moment) {
    update_rows("step", {table, moment}, bags, grad, rowwise_adagrad());
  };
  EXPECT_THAT([&] { update(placeholder("moment", {4}, f32)); },
              refuses("moment must have size 3 on axis 0, not 4"));
  EXPECT_THAT([&] { update(placeholder("moment", {3}, f16)); },
              refuses("moment must have dtype f32 or bf16, not f16"));
  EXPECT_THAT([&] { update(placeholder("moment", {3, 2}, f32)); },
              refuses("takes the state table and moment, of ranks 2, 1"));

  const auto shifted = [](const Rows& rows) {
    return std::vector<NewRows>{
        compute("shifted", rows.gradient.shape(), [&](const Expr& r, const Expr& j) {
          return rows.state[0](r, 1 - j) + rows.gradient(r, j);
        })};
  };
  const Tensor y = update_rows("step", {table}, bags, grad, shifted)[0];
  EXPECT_THAT(
      [&] { build(default_schedule(y), {in_place(table, y), bags.index, grad}, Target::sim()); },
      refuses("races with step", "compute_root"));
}

}  // namespace
}  // namespace heddle::test
