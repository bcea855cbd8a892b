// Two update rules. Tensors of rank 1 here have a value for each row, which the default schedule
// computes in one lane and broadcasts.
#include <heddle/embedding.h>
#include <heddle/fold.h>
#include <heddle/reduce.h>

#include "dsl/support/refuse.h"

namespace heddle {
namespace {

using Halide::select;

Expr real(const Expr& number) {
  return Halide::cast(f32, number);
}

void check_state(const char* name, const Rows& rows, const std::vector<int>& ranks,
                 const char* names) {
  const auto has_rank = [](const Tensor& tensor, int rank) { return tensor.rank() == rank; };
  if (!std::equal(rows.state.begin(), rows.state.end(), ranks.begin(), ranks.end(), has_rank))
    refuse(name, " takes the state ", names, ", of ranks ", join(ranks, ", "));
}

struct Step {
  Tensor moment, size;
};

Step adagrad_step(const Tensor& h, const Tensor& old_moment, const Expr& lr, const Expr& eps) {
  const Shape& rows = old_moment.shape();
  const Tensor squares = reduce("squares", rows, {h.size(1)}, Reducer::sum(),
                                [&](const Expr& r, const Expr& j) { return h(r, j) * h(r, j); });
  const Tensor moment = compute("new_moment", rows, [&](const Expr& r) {
    return old_moment(r) + squares(r) / real(h.size(1));
  });
  return {moment, compute("step", rows, [&](const Expr& r) {
            return real(lr) / (Halide::sqrt(moment(r)) + real(eps));
          })};
}

// What the ensemble's counters say of each row, and what becomes of them.
struct Timing {
  Tensor should_ema, should_swap;
  Tensor kept;  // the share of the old average that stays
  NewRows row_counter, prev_iter;
};

Timing timing(const EnsembleAdagrad& options, const Tensor& counter, const Tensor& previous) {
  const auto of_row = [&](const char* name, const IndexFunction<Expr>& value) {
    return compute(name, counter.shape(), value);
  };
  const Expr t = real(options.iter);
  const Expr base = Halide::abs(real(options.momentum));
  const Expr has_started = Halide::cast(i64, options.iter) > Halide::cast(i64, options.step_start);
  const Tensor unscaled = of_row("kept", [&](const Expr&) { return base; });
  if (options.step_mode == StepMode::none) {
    const Tensor never = of_row("never", [](const Expr&) { return Halide::cast(boolean, 0); });
    return {never, never, unscaled, counter, previous};
  }
  const auto crossed = [](const Expr& from, const Expr& to, const Expr& period) {
    return Halide::floor(to / real(period)) - Halide::floor(from / real(period));
  };
  if (options.step_mode == StepMode::counter) {
    const Tensor next = of_row("new_counter", [&](const Expr& r) { return counter(r) + 1; });
    return {
        of_row("should_ema",
               [&](const Expr& r) { return crossed(counter(r), next(r), options.step_ema) >= 1; }),
        of_row("should_swap",
               [&](const Expr& r) {
                 return has_started && crossed(counter(r), next(r), options.step_swap) >= 1;
               }),
        unscaled, next, previous};
  }

  const Expr is_aligned = real(options.momentum) > 0;
  // Whether a whole period has passed, without a division for each row.
  const auto is_due = [&](const Expr& last, const Expr& period) {
    return select(is_aligned, last < Halide::floor(t / real(period)) * real(period),
                  t - last >= real(period));
  };
  const Tensor should_ema =
      of_row("should_ema", [&](const Expr& r) { return is_due(counter(r), options.step_ema); });
  const Tensor should_swap = of_row("should_swap", [&](const Expr& r) {
    return has_started && is_due(previous(r), options.step_swap);
  });
  const Tensor kept = of_row("kept", [&](const Expr& r) {
    const Expr periods = select(is_aligned, crossed(counter(r), t, options.step_ema),
                                (t - counter(r)) / real(options.step_ema));
    return rarely(is_due(counter(r), options.step_ema), Halide::pow(base, periods), base);
  });
  const Tensor now = of_row("now", [&](const Expr&) { return t; });
  return {should_ema, should_swap, kept, {now, should_ema}, {now, should_swap}};
}

}  // namespace

UpdateRule rowwise_adagrad(const Adagrad& options) {
  return [options](const Rows& rows) {
    check_state("rowwise_adagrad", rows, {2, 1}, "table and moment");
    const Tensor& g = rows.gradient;
    const Tensor& w = rows.state[0];
    const Expr decay = real(options.weight_decay);
    const Tensor h =
        options.decay != Decay::l2
            ? g
            : compute("decayed", g.shape(), [&](const Index& i) { return g(i) + decay * w(i); });
    const Step step = adagrad_step(h, rows.state[1], options.lr, options.eps);
    const Tensor table = compute("new_table", g.shape(), [&](const Expr& r, const Expr& j) {
      const Expr rate = options.decay == Decay::l2 ? step.size(r) : real(options.lr);
      const Expr kept = options.decay == Decay::none ? w(r, j) : (1 - rate * decay) * w(r, j);
      return kept - step.size(r) * g(r, j);
    });
    return std::vector<NewRows>{table, step.moment};
  };
}

UpdateRule ensemble_rowwise_adagrad(const EnsembleAdagrad& options) {
  return [options](const Rows& rows) {
    check_state("ensemble_rowwise_adagrad", rows, {2, 1, 2, 1, 1},
                "table, moment, average, row_counter and prev_iter");
    const Tensor& g = rows.gradient;
    const Step step = adagrad_step(g, rows.state[1], options.lr, options.eps);
    const Timing when = timing(options, rows.state[3], rows.state[4]);
    const Tensor stepped = compute("stepped", g.shape(), [&](const Expr& r, const Expr& j) {
      return rows.state[0](r, j) - step.size(r) * g(r, j);
    });
    const Tensor average = compute("new_average", g.shape(), [&](const Expr& r, const Expr& j) {
      const Expr old = rows.state[2](r, j);
      const Expr c = when.kept(r);
      const Expr lag = (Halide::abs(real(options.momentum)) - c) * step.size(r) * g(r, j);
      const Expr value = select(when.should_ema(r), (1 - c) * stepped(r, j) + c * old + lag, old);
      return rarely(when.should_ema(r) || when.should_swap(r), value, 0.0F);
    });
    const Tensor swapped = rows.as_stored(2, average);
    const Tensor table = compute("new_table", g.shape(), [&](const Expr& r, const Expr& j) {
      return select(!when.should_swap(r), stepped(r, j), swapped(r, j));
    });
    return std::vector<NewRows>{
        table, step.moment, {average, when.should_ema}, when.row_counter, when.prev_iter};
  };
}

}  // namespace heddle
