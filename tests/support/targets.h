// Fixtures that run a test on each target.
#pragma once

#include <heddle/heddle.h>

#include "dsl/support/temporary_folder.h"
#include "tests/support/arrays.h"

namespace heddle::test {

bool has_gpu();
/// This GPU or, with HEDDLE_TEST_ARCH=80, PTX for an older one to run on it.
Target tested_gpu();

/// Skipped where there is no GPU. Suites that use it have names that start with Gpu.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override;
};

class OnEachTarget : public ::testing::TestWithParam<Target::Kind> {
 protected:
  void SetUp() override;

  /// On `sim`, the same source must also get through NVRTC and ptxas.
  static Module built(const Schedule& schedule, const std::vector<Argument>& arguments);
  /// With the default schedule. The last argument is the output.
  static Module built(const std::vector<Argument>& arguments);
  static bool runs_kernels() { return GetParam() != Target::Kind::cpu; }
};

std::string target_label(const ::testing::TestParamInfo<Target::Kind>& info);

#define HEDDLE_TEST_ON(Suite, ...)            \
  class Suite : public test::OnEachTarget {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(__VA_ARGS__), test::target_label)
#define HEDDLE_TEST_ON_EACH_TARGET(Suite) \
  HEDDLE_TEST_ON(Suite, Target::Kind::cpu, Target::Kind::sim, Target::Kind::cuda)
/// For tests of schedules, which the `cpu` target does not follow.
#define HEDDLE_TEST_ON_SIM_AND_GPU(Suite) \
  HEDDLE_TEST_ON(Suite, Target::Kind::sim, Target::Kind::cuda)

/// Of a `sim` module, the one variant that this call takes, for `cuda`. Compiling the others too
/// would be most of a random test's time.
Module variant_on_gpu(const Module& simulated, const std::vector<Value>& arguments);

/// Fails the test unless ptxas takes the PTX.
void expect_assembles(const std::string& ptx, int arch);

/// Matches a function that throws heddle::Error with each of these texts in its message.
template <typename... Texts>
auto refuses(const Texts&... texts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(texts)...));
}

int count_of(const std::string& text, const std::string& part);
/// The CUDA source of the module's fastest variant.
std::string first_variant(const Module& module);
std::string kernel_in(const Module& module, const std::string& name);

}  // namespace heddle::test
