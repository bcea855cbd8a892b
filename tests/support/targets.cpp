#include "tests/support/targets.h"

#include <cstdlib>
#include <filesystem>

#include "dsl/codegen/kernel_compiler.h"
#include "dsl/codegen/nvrtc.h"
#include "dsl/module/compile.h"
#include "dsl/module/module_state.h"
#include "runtime/files.h"
#include "runtime/link.h"
#include "runtime/text.h"

namespace heddle::test {

namespace {

// Here and not in CTest, so that it holds for the kit and for random tests that are run by hand.
class VerifyingIr : public ::testing::Environment {
  void SetUp() override { setenv("HEDDLE_VERIFY_IR", "1", 1); }  // NOLINT(concurrency-mt-unsafe)
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const auto* const verifying = ::testing::AddGlobalTestEnvironment(new VerifyingIr);

}  // namespace

bool has_gpu() {
  return Target::automatic().kind == Target::Kind::cuda;
}

void OnGpu::SetUp() {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
}

void OnEachTarget::SetUp() {
  if (GetParam() == Target::Kind::cuda && !has_gpu()) GTEST_SKIP() << "there is no GPU";
}

Target tested_gpu() {
  const char* arch = std::getenv("HEDDLE_TEST_ARCH");  // NOLINT(concurrency-mt-unsafe): only read
  return arch != nullptr ? Target::cuda(std::stoi(arch)) : Target::gpu();
}

Module OnEachTarget::built(const Schedule& schedule, const std::vector<Argument>& arguments) {
  if (GetParam() == Target::Kind::cuda) return build(schedule, arguments, tested_gpu());
  if (GetParam() == Target::Kind::cpu) return build(schedule, arguments, Target::cpu());
  Module module = build(schedule, arguments, Target::sim());
  // One architecture a module, to save time. PtxTest takes every variant through both.
  const std::string source = first_variant(module);
  const int arch =
      source.size() % 2 == 0 && source.find("in clusters") == std::string::npos ? 80 : 90;
  expect_assembles(codegen::compile_to_ptx(source, arch), arch);
  return module;
}

Module OnEachTarget::built(const std::vector<Argument>& arguments) {
  return built(default_schedule(arguments.back().output.value()), arguments);
}

std::string target_label(const ::testing::TestParamInfo<Target::Kind>& info) {
  return info.param == Target::Kind::cuda ? "cuda" : Target{info.param}.name();
}

Module variant_on_gpu(const Module& simulated, const std::vector<Value>& arguments) {
  const ModuleState& whole = simulated.state();
  const size_t taken = variant_taken(simulated, arguments);
  auto state = std::make_shared<ModuleState>();
  state->target = Target::cuda(whole.target.arch);
  state->plan = whole.plan;
  state->plan.variants = {whole.plan.variants[taken]};
  codegen::KernelCompiler compiler(whole.target.arch, {});
  const std::string& source = whole.sources[taken];
  for (rt::Launch& launch : state->plan.variants[0].launches) {
    const size_t name = source.find(cat(" ", launch.kernel, "("));
    const size_t start = source.rfind("HEDDLE_KERNEL", name);
    const std::string kernel = source.substr(start, source.find("\n}\n", name) + 3 - start);
    launch.code = compiler.add(launch.kernel,
                               [&](const std::string&) -> const std::string& { return kernel; });
  }
  state->plan.codes = compiler.finish();
  rt::link(state->plan);
  state->backend = execute::make_cuda_backend(state->plan);
  return Module(state);
}

void expect_assembles(const std::string& ptx, int arch) {
  const TemporaryFolder folder;
  rt::write_file(folder / "kernels.ptx", {ptx});
  const std::string ptxas = std::filesystem::exists(HEDDLE_PTXAS) ? HEDDLE_PTXAS : "ptxas";
  const std::string command = cat("'", ptxas, "' -arch=sm_", arch, " '", folder / "kernels.ptx",
                                  "' -o '", folder / "kernels.cubin", "'");
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe): our own paths, one thread
  EXPECT_EQ(std::system(command.c_str()), 0) << "ptxas refused the PTX for sm_" << arch;
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string first_variant(const Module& module) {
  const std::string source = module.cuda_source();
  return source.substr(0, source.find("// Variant", source.find("// Variant") + 1));
}

std::string kernel_in(const Module& module, const std::string& name) {
  const std::string source = module.cuda_source();
  const size_t start = source.find("void " + name + "(");
  return source.substr(start, source.find("\n}\n", start) - start);
}

}  // namespace heddle::test
