// The combine of a mixture of experts, and its gradients. Row r of `source` is an expert's output
// for the token `token[r]`, or for none if that is -1.
#include <heddle/command.h>

namespace {

using namespace heddle;

// out[token[r]] += weight[r] * source[r], summed in fp32 in a fixed order and rounded once.
Tensor combined(const Tensor& source, const Tensor& weight, const Tensor& token,
                const Expr& tokens) {
  const Tensor zeros = compute("zeros", {tokens, source.size(1)},
                               [&](const Index&) { return constant(source.type(), 0); });
  const auto share = [&](const Expr& r, const Expr& j) {
    return Placed{token(r) != -1, {token(r), j}, source(r, j) * weight(r)};
  };
  return accumulate("combine", zeros, {source.shape(), share});
}

cli::Instance combine(const std::vector<Tensor>& in, const cli::Options& /*options*/) {
  const Scalar tokens("tokens", i32);
  return {{tokens}, {{"out", combined(in[0], in[1], in[2], tokens)}}};
}

// A dropped row's gradients are 0, even where its source or weight is NaN.
cli::Instance combine_backward(const std::vector<Tensor>& in, const cli::Options& /*options*/) {
  const Tensor &source = in[0], &weight = in[1], &token = in[2], &grad = in[3];
  const Tensor out = combined(source, weight, token, grad.size(0));
  const std::vector<Tensor> both = gradients({out}, {grad}, {source, weight});
  return {{}, {both[0], both[1]}};
}

}  // namespace

void heddle_add_operators(std::vector<heddle::cli::Operator>& operators) {
  operators.push_back(
      {"combine", {"source", "weight", "token"}, {{"tokens", "the rows of out"}}, false, combine});
  operators.push_back(
      {"combine_backward", {"source", "weight", "token", "grad"}, {}, false, combine_backward});
}
