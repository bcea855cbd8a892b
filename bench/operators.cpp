// The benchmark's own operators, which make the `heddle_bench` command.
#include <heddle/command.h>

#include "bench/user_operators.h"

namespace {

using namespace heddle;
using cli::Instance;
using cli::Options;
using Tensors = std::vector<Tensor>;

Instance result(const Tensor& y) {
  return {{}, {{"out", y}}};
}

Instance silu_pad(const Tensors& in, const Options& /*options*/) {
  return result(pad(silu(in[0]), {1, 1, 1, 1, 2, 0}, PadMode::replicate));
}

Instance rms_norm(const Tensors& in, const Options& options) {
  const user::RmsNorm norm = user::rms_norm(in[0], in[1]);
  Instance instance = result(norm.y);
  if (options.flag("own_schedule", false))
    instance.schedule = [norm, x = in[0]](const Knobs& knobs) {
      return user::rms_norm_schedule(norm, x, knobs);
    };
  return instance;
}

Instance softmax(const Tensors& in, const Options& /*options*/) {
  return result(user::softmax(in[0]).y);
}

Instance transpose(const Tensors& in, const Options& /*options*/) {
  return result(permute(in[0], {1, 0}));
}

Instance message_passing(const Tensors& in, const Options& /*options*/) {
  return result(user::message_passing(in[0], in[1], in[2], in[3]));
}

Instance group_edges(const Tensors& in, const Options& /*options*/) {
  const user::GroupedEdges edges = user::group_edges(in[0].size(0), in[1], in[2], in[3]);
  return {{},
          {{"offsets", edges.offsets},
           {"heads", edges.heads},
           {"tails", edges.tails},
           {"weights", edges.weights}}};
}

Instance grouped_message_passing(const Tensors& in, const Options& /*options*/) {
  return result(user::message_passing(in[0], {in[1], in[2], in[3], in[4]}));
}

Instance moe_combine(const Tensors& in, const Options& options) {
  return result(user::moe_combine(in[0], in[1], in[2], options.integer("tokens")));
}

}  // namespace

void heddle_add_operators(std::vector<heddle::cli::Operator>& operators) {
  operators.insert(
      operators.end(),
      {{"silu_pad", {"x"}, {}, false, silu_pad},
       {"rms_norm",
        {"x", "weight"},
        {{"own_schedule", "true takes one written by hand"}},
        false,
        rms_norm},
       {"softmax", {"x"}, {}, false, softmax},
       {"transpose", {"x"}, {}, true, transpose},
       {"message_passing", {"x", "weight", "tail", "head"}, {}, false, message_passing},
       {"group_edges", {"x", "weight", "tail", "head"}, {}, false, group_edges},
       {"grouped_message_passing",
        {"x", "offsets", "heads", "tails", "weights"},
        {},
        false,
        grouped_message_passing},
       {"moe_combine",
        {"source", "weight", "token"},
        {{"tokens", "the rows of out"}},
        false,
        moe_combine}});
}
