// Times a build of pad with an empty compile cache and with a full one. It needs no GPU.
#include <heddle/heddle.h>

#include <chrono>
#include <iostream>

#include "dsl/temporary_folder.h"

namespace {

double milliseconds_to_build() {
  using namespace heddle;
  const auto start = std::chrono::steady_clock::now();
  const Tensor x = placeholder("x", {32, 64, 256, 256}, bf16);
  const Tensor y = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  build(default_schedule(y), {x, y}, Target::cuda(90));
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

int main() {
  try {
    const heddle::TemporaryFolder cache;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has started
    setenv("HEDDLE_CACHE", cache.path().c_str(), 1);
    std::cout << "cold " << milliseconds_to_build() << " ms\n";
    std::cout << "cached " << milliseconds_to_build() << " ms\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
