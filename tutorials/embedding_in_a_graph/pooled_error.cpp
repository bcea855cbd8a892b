// The forward pass and the gradient of its squared error, in one kernel. This file runs when the
// app is built, and is no part of it.
#include <heddle/command.h>

using namespace heddle;

void heddle_add_operators(std::vector<cli::Operator>& operators) {
  const auto define = [](const std::vector<Tensor>& in, const cli::Options& /*options*/) {
    const Tensor pooled = embedding_bag(cast(f32, in[0]), {in[1]}, BagMode::sum);
    const Tensor& target = in[2];
    const Tensor error =
        compute("error", pooled.shape(), [&](const Index& i) { return pooled(i) - target(i); });
    return cli::Instance{{}, {error}};
  };
  operators.push_back(
      {"pooled_error", {"table", "index", "target"}, {}, /*only_moves_data=*/false, define});
}
