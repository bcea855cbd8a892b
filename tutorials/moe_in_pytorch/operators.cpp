// The combine of a mixture of experts. Row r of `source` is an expert's output for the token
// `token[r]`, or for none if that is -1. CMakeLists.txt also has Heddle derive its gradients.
#include <heddle/command.h>

namespace {

using namespace heddle;

// out[token[r]] += weight[r] * source[r], summed in fp32 in a fixed order and rounded once.
cli::Instance combine(const std::vector<Tensor>& in, const cli::Options& /*options*/) {
  const Tensor &source = in[0], &weight = in[1], &token = in[2];
  const Scalar tokens("tokens", i32);
  const Tensor zeros = compute("zeros", {tokens, source.size(1)},
                               [&](const Index&) { return constant(source.type(), 0); });
  const auto share = [&](const Expr& r, const Expr& j) {
    return Placed{token(r) != -1, {token(r), j}, source(r, j) * weight(r)};
  };
  return {{tokens}, {{"out", accumulate("combine", zeros, {source.shape(), share})}}};
}

}  // namespace

void heddle_add_operators(std::vector<heddle::cli::Operator>& operators) {
  operators.push_back({"combine",
                       {"source", "weight", "token"},
                       {{"tokens", "the rows of out"}},
                       /*only_moves_data=*/false,
                       combine});
}
