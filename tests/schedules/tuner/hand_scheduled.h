// Operators with schedules written by hand. Released records measure them, so never change them.
#pragma once

#include <heddle/heddle.h>

namespace heddle::test {

/// Of its 9 thread counts, a constraint refuses 16 and the GPU's limit 2048.
inline Scheduler flat_schedule(const Tensor& y, int lanes) {
  return [=](const Knobs& knobs) {
    Schedule s(y, knobs);
    const int threads = s.knob("threads", {256, 16, 32, 64, 96, 128, 512, 1024, 2048});
    s.constrain(threads >= 32, "a block is at least a warp");
    // With more lanes, only the schedules that are not the default change.
    const auto [rest, vector] = s[y].split(s[y].fuse_all(), threads == 256 ? 4 : lanes);
    const auto [block, thread] = s[y].split(rest, threads);
    s[y].bind(block, block_x).bind(thread, thread_x).vectorize(vector);
    return s;
  };
}

inline Tunable scaling(float gain = 2, int lanes = 4) {
  const auto define = [=](const std::vector<Tensor>& in) {
    const Tensor y = map("y", in[0], [&](const Expr& value) { return value * gain; });
    return Definition{{in_place(in[0], y)}, flat_schedule(y, lanes)};
  };
  return {"scale", define};
}

/// Only its last kernel is scheduled by hand. The others come from the library's index_add.
inline Tunable halved_sums() {
  const auto define = [](const std::vector<Tensor>& in) {
    const Tensor sums = index_add(in[0], 0, in[1], in[2]);
    const Tensor y = map("y", sums, [](const Expr& value) { return value * 0.5F; });
    return Definition{{in[0], in[1], in[2], y}, flat_schedule(y, 4)};
  };
  return {"halved_sums", define};
}

}  // namespace heddle::test
