// Times builds for sm_90, from the definition to the PTX of every variant. It needs no GPU.
//
//   heddle_build_time [FAMILY [SIZE]]
#include <heddle/heddle.h>

#include <chrono>
#include <cstdlib>
#include <ctime>
#include <iomanip>
#include <iostream>

#include "dsl/support/temporary_folder.h"

namespace {

using namespace heddle;

// The last argument is the output.
using Arguments = std::vector<Argument>;

Arguments chain(const Tensor& x, int steps, const std::function<Tensor(const Tensor&, int)>& step) {
  Tensor y = x;
  for (int i = 0; i < steps; ++i) y = step(y, i);
  return {x, y};
}

Arguments elementwise(int stages) {
  return chain(placeholder("x", {512, 1024}, f32), stages, [](const Tensor& y, int i) {
    return map("y", y, [&](const Expr& v) { return v * 0.999f + static_cast<float>(i); });
  });
}

Arguments residual(int steps) {
  return chain(placeholder("x", {512, 1024}, bf16), steps, [](const Tensor& y, int) {
    const Tensor a = silu(y);
    return compute("y", y.shape(), [&](const Index& i) { return y(i) + a(i); });
  });
}

Arguments stencils(int steps) {
  return chain(placeholder("x", {512, 1024}, f32), steps, [](const Tensor& y, int) {
    const Tensor p = pad(y, {1, 1, 1, 1}, PadMode::replicate);
    return compute("y", y.shape(), [&](const Expr& i, const Expr& j) {
      return (p(i, j + 1) + p(i + 2, j + 1) + p(i + 1, j) + p(i + 1, j + 2)) * 0.25f;
    });
  });
}

// Pointer jumping: each step reads the last at a place that the last gives.
Arguments gathers(int steps) {
  return chain(placeholder("x", {1 << 20}, i32), steps, [](const Tensor& y, int) {
    return compute("y", y.shape(), [&](const Expr& i) { return y.read_or({y(i)}, 0); });
  });
}

Arguments poolings(int steps) {
  return chain(placeholder("x", {1 << 12, 1 << 12}, f32), steps, [](const Tensor& y, int) {
    const Shape half{(y.size(0) + 1) / 2, (y.size(1) + 1) / 2};
    return reduce("y", half, {2, 2}, Reducer::max(), [&](const Index& i) {
      return y(min(2 * i[0] + i[2], y.size(0) - 1), min(2 * i[1] + i[3], y.size(1) - 1));
    });
  });
}

Arguments butterflies(int steps) {
  return chain(placeholder("x", {256, 4096}, f32), steps, [](const Tensor& y, int step) {
    return compute("y", y.shape(), [&](const Expr& i, const Expr& j) {
      const int bit = 1 << step % 12;
      const Expr other = y(i, clamp(j ^ bit, 0, 4095));
      return select((j & bit) == 0, other + y(i, j), other - y(i, j));
    });
  });
}

Arguments normalizations(int steps) {
  return chain(placeholder("x", {512, 1024}, f32), steps, [](const Tensor& y, int) {
    const Tensor most = reduce("most", y, 1, Reducer::max());
    return compute("y", y.shape(), [&](const Expr& i, const Expr& j) { return y(i, j) / most(i); });
  });
}

Arguments concatenation(int count) {
  std::vector<Tensor> parts;
  for (int i = 0; i < count; ++i)
    parts.push_back(placeholder("x" + std::to_string(i), {512, 64}, bf16));
  Arguments arguments(parts.begin(), parts.end());
  arguments.emplace_back(concat(parts, 1));
  return arguments;
}

Arguments argmax(int terms) {
  const Tensor x = placeholder("x", {4096, terms}, f32);
  return {x, reduce("y", x, 1, Reducer::argmax())};
}

Arguments one_pad(int /*size*/) {
  const Tensor x = placeholder("x", {32, 64, 256, 256}, bf16);
  return {x, pad(x, {1, 1, 1, 1}, PadMode::replicate)};
}

struct Family {
  std::string name;
  Arguments (*define)(int size);
  int size;
};

struct Cost {
  double seconds, processor_seconds;
};

Cost cost_of(const Family& family, int size) {
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t processor_start = std::clock();
  const Arguments arguments = family.define(size);
  build(default_schedule(*arguments.back().output), arguments, Target::cuda(90));
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          static_cast<double>(std::clock() - processor_start) / CLOCKS_PER_SEC};
}

void use_cache(const std::string& folder) {
  setenv("HEDDLE_CACHE", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no build is running
}

void run(const std::vector<std::string>& words) {
  std::cout << std::fixed << std::setprecision(2);
  const TemporaryFolder cache;
  use_cache(cache.path());
  // This also loads NVRTC, which the first family should not pay for.
  for (const char* state : {"cold", "cached"})
    std::cout << "pad, " << state << ": " << cost_of({"pad", one_pad, 1}, 1).seconds * 1000
              << " ms\n";
  use_cache("");
  std::cout << "seconds of processor time, at two sizes:\n";
  for (const Family& family : std::vector<Family>{{"elementwise", elementwise, 100},
                                                  {"residual", residual, 10},
                                                  {"stencils", stencils, 3},
                                                  {"gathers", gathers, 3},
                                                  {"poolings", poolings, 3},
                                                  {"butterflies", butterflies, 3},
                                                  {"normalizations", normalizations, 6},
                                                  {"concat", concatenation, 6},
                                                  {"argmax", argmax, 6}}) {
    if (!words.empty() && words[0] != family.name) continue;
    const int size = words.size() > 1 ? std::stoi(words[1]) : family.size;
    const double small = cost_of(family, size).processor_seconds;
    const double large = cost_of(family, 10 * size).processor_seconds;
    std::cout << family.name << ": " << size << " take " << small << ", " << 10 * size << " take "
              << large << " (" << large / small << " times)\n"
              << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
