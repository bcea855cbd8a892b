// The `heddle` command, with the benchmark's own operators beside the library's.
#include "bench/user_operators.h"
#include "cli/command_line.h"
#include "cli/operators.h"

int main(int argc, char** argv) {
  using namespace heddle;
  using Tensors = std::vector<Tensor>;
  const auto result = [](const Tensor& y) { return cli::Instance{{}, {{"out", y}}}; };
  const auto silu_pad = [&](const Tensors& in, const cli::Options& options) {
    cli::Instance instance;
    instance.outputs = {
        {"out", pad(silu(in[0]), cli::pads_option(options, instance), PadMode::replicate)}};
    return instance;
  };
  std::vector<cli::Operator>& all = cli::operators();
  all.push_back({"silu_pad", {"x"}, {{"pads", "as for pad"}}, false, silu_pad});
  all.push_back(
      {"rms_norm", {"x", "weight"}, {}, false, [&](const Tensors& in, const cli::Options&) {
         return result(user::rms_norm(in[0], in[1]).y);
       }});
  all.push_back({"softmax", {"x"}, {}, false, [&](const Tensors& in, const cli::Options&) {
                   return result(user::softmax(in[0]).y);
                 }});
  all.push_back({"transpose", {"x"}, {}, true, [&](const Tensors& in, const cli::Options&) {
                   return result(permute(in[0], {1, 0}));
                 }});
  all.push_back({"message_passing",
                 {"x", "weight", "tail", "head"},
                 {},
                 false,
                 [&](const Tensors& in, const cli::Options&) {
                   return result(user::message_passing(in[0], in[1], in[2], in[3]));
                 }});
  all.push_back({"moe_combine",
                 {"source", "weight", "token"},
                 {{"tokens", "the rows of out"}},
                 false,
                 [&](const Tensors& in, const cli::Options& options) {
                   return result(user::moe_combine(in[0], in[1], in[2], options.integer("tokens")));
                 }});
  return cli::run_command_line(argc, argv);
}
