// Embedding bags, and optimizers that update the rows which bags name. All are written in the
// public DSL; docs/operators.md defines them.
#pragma once

#include <heddle/segments.h>

namespace heddle {

struct Bags {
  Tensor index;  // of rank 1 with offsets, or of rank 2: a bag to a row
  std::optional<Tensor> offsets = {};
  std::optional<Tensor> weights = {};  // of the shape of `index`
  bool include_last_offset = false;
  std::optional<int> padding_idx = {};
  /// What group_bags gave for these bags, which spares the backward passes their sort.
  std::optional<Grouping> grouping = {};
};

/// The entries of the bags, by the row that each names. Of `table`, only the shape matters.
Grouping group_bags(const std::string& name, const Tensor& table, const Bags& bags);

enum class BagMode { sum, mean, max };

Tensor embedding_bag(const Tensor& table, const Bags& bags, BagMode mode = BagMode::mean);
/// The dense gradient of `table`.
Tensor embedding_bag_backward(const Tensor& table, const Bags& bags, const Tensor& grad,
                              BagMode mode = BagMode::mean);

/// How new values are rounded to bf16. `seed` and `iter` are integers, which may be Scalars.
struct Rounding {
  bool is_stochastic = false;
  Expr seed = 0, iter = 0;
};

/// The distinct rows that a batch names. The first axis of each tensor here counts those rows.
struct Rows {
  Tensor gradient;            // fp32: the sum for each row
  std::vector<Tensor> state;  // fp32: the old values, of rank 2, or of rank 1 with one for a row
  /// `values` as they will read once they are stored in the state tensor `which`.
  std::function<Tensor(size_t which, const Tensor& values)> as_stored;
};

/// What becomes of the rows of one state tensor.
struct NewRows {
  NewRows(Tensor values, std::optional<Tensor> when = {})
      : values(std::move(values)), when(std::move(when)) {}

  Tensor values;
  std::optional<Tensor> when;  // a bool for each row; where it is false, nothing is stored
};

/// Gives new rows for each state tensor, in order.
using UpdateRule = std::function<std::vector<NewRows>(const Rows& rows)>;

/// The backward pass of sum-pooled bags and an update of the rows that they name, in one. The first
/// state tensor is the table. Build each result in_place of its state tensor.
std::vector<Tensor> update_rows(const std::string& name, const std::vector<Tensor>& state,
                                const Bags& bags, const Tensor& grad, const UpdateRule& rule,
                                const Rounding& rounding = {});

enum class Decay { none, l2, decoupled };

/// The numbers here and below may be Scalars.
struct Adagrad {
  Expr lr = 0.01F, eps = 1e-8F, weight_decay = 0.0F;
  Decay decay = Decay::none;
};
/// For the state {table, moment}.
UpdateRule rowwise_adagrad(const Adagrad& options = {});

enum class StepMode { none, counter, iter };

struct EnsembleAdagrad {
  Expr lr = 0.01F, eps = 1e-8F, momentum = 0.9F;
  Expr step_ema = 10'000, step_swap = 10'000, step_start = 0, iter = 0;
  StepMode step_mode = StepMode::iter;
};
/// For the state {table, moment, average, row_counter, prev_iter}.
UpdateRule ensemble_rowwise_adagrad(const EnsembleAdagrad& options = {});

}  // namespace heddle
