// Heddle's whole path on one operator: define it, schedule it, compile it to PTX, run it, check it.
#include <heddle/heddle.h>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <random>

namespace {

using namespace heddle;

constexpr int kChannels = 64;
constexpr int kSide = 256;
constexpr int kPadded = kSide + 2;

int64_t count_wrong(const Array& input, const Array& output) {
  const auto* x = static_cast<const uint16_t*>(input.data());
  const auto* y = static_cast<const uint16_t*>(output.data());
  int64_t wrong = 0;
  for (int64_t i = 0, count = output.count(); i < count; ++i) {
    const int64_t column = std::clamp<int64_t>(i % kPadded - 1, 0, kSide - 1);
    const int64_t row = std::clamp<int64_t>(i / kPadded % kPadded - 1, 0, kSide - 1);
    if (y[i] != x[(i / kPadded / kPadded * kSide + row) * kSide + column]) ++wrong;
  }
  return wrong;
}

int demo() {
  const Size n("n");
  const Tensor x = placeholder("x", {n, kChannels, kSide, kSide}, bf16);
  const Tensor y = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  const Schedule schedule = default_schedule(y);

  const Module compiled = build(schedule, {x, y}, Target::cuda(90));
  std::cout << "Compiled a replicate pad of bf16[n,64,256,256] to " << compiled.ptx().size()
            << " bytes of PTX for sm_90:\n\n"
            << compiled.loops() << "\n";

  const Target target = Target::automatic();
  const bool on_gpu = target.kind == Target::Kind::cuda;
  const int batch = on_gpu ? 32 : 4;
  std::cout << "Running n = " << batch
            << (on_gpu ? " on the GPU" : " on the CPU, as there is no usable GPU") << ".\n";
  const Array input(bf16, {batch, kChannels, kSide, kSide});
  std::generate_n(static_cast<uint16_t*>(input.data()), input.count(),
                  std::minstd_rand(std::random_device()()));
  const Module module = build(schedule, {x, y}, target);
  const Array output = module.run({input})[0];
  if (const int64_t wrong = count_wrong(input, output)) {
    std::cerr << wrong << " elements are wrong.\n";
    return 1;
  }
  const double microseconds = module.time({input});
  const double bytes = 2 * static_cast<double>(input.count() + output.count());
  std::cout << "All " << output.count() << " elements are right.\n"
            << std::fixed << std::setprecision(1) << "Bandwidth: " << bytes / microseconds / 1e3
            << " GB/s (" << microseconds << " us a call).\n";
  return 0;
}

}  // namespace

int main() {
  try {
    return demo();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
