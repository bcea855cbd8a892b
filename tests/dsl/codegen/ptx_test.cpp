#include "bench/user_operators.h"
#include "dsl/codegen/nvrtc.h"
#include "runtime/text.h"
#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class PtxTest : public ::testing::TestWithParam<int> {
 protected:
  static Module assembled(const std::vector<Argument>& arguments) {
    Module module =
        build(default_schedule(*arguments.back().output), arguments, Target::cuda(GetParam()));
    for (size_t i = 0; i < module.variants().size(); ++i)
      expect_assembles(module.ptx(i), GetParam());
    return module;
  }
};
INSTANTIATE_TEST_SUITE_P(, PtxTest, ::testing::Values(80, 90), ::testing::PrintToStringParamName());

TEST_P(PtxTest, EveryVariantOfPadAssemblesAndTheFastestStoresSixteenBytes) {
  const Tensor x = placeholder("x", {Size("n"), Size("h"), Size("w")}, bf16);
  for (const PadMode mode : kPadModes) {
    const std::string ptx = assembled({x, pad(x, {1, 1, 1, 1}, mode)}).ptx();
    EXPECT_THAT(ptx, HasSubstr(".target sm_" + std::to_string(GetParam())));
    EXPECT_THAT(ptx, HasSubstr("st.global.v4"));
    EXPECT_THAT(ptx, Not(::testing::ContainsRegex("div\\.[su]|rem\\.[su]|\\.local")));
  }
}

TEST_P(PtxTest, ChannelsLastLoadsSixteenBytes) {
  const Tensor x = placeholder("x", {Size("n"), 64, 30, 30}, bf16, {0, 2, 3, 1});
  const std::string ptx = assembled({x, pad(x, {1, 1, 1, 1}, PadMode::replicate)}).ptx();
  EXPECT_THAT(ptx, HasSubstr("ld.global.v4"));
  EXPECT_THAT(ptx, Not(HasSubstr("ld.global.b16")));
}

TEST_P(PtxTest, HalfArithmeticIsPacked) {
  for (const Type type : {bf16, f16}) {
    const Tensor x = placeholder("x", {4096}, type);
    const Tensor y = map("y", x, [](const Expr& v) { return max(fma(v, v, v) * v - v, v + v); });
    const std::string ptx = assembled({x, y}).ptx();
    EXPECT_THAT(ptx, HasSubstr("fma.rn." + type_name(type) + "x2"));
    EXPECT_THAT(ptx, HasSubstr("max.NaN." + type_name(type) + "x2"));
    EXPECT_THAT(ptx, Not(HasSubstr(".f32")));
  }
}

TEST_P(PtxTest, AModuleReportsEachKernelsResources) {
  const Tensor x = placeholder("x", {Size("n"), 4096}, bf16);
  const KernelInfo kernel = assembled({x, user::softmax(x).y}).kernels().at(0);
  EXPECT_EQ(kernel.name, "y_dense");
  EXPECT_THAT(kernel.block_shape, HasSubstr("thread_x 256"));
  EXPECT_EQ(kernel.threads, 256);
  EXPECT_GT(kernel.shared_bytes.value(), 0);
  EXPECT_GT(kernel.registers, 8);
  EXPECT_EQ(kernel.spilled_bytes, 0);
}

TEST(Ptx, SpillsAreReported) {
  const Tensor x = placeholder("x", {1024, 128}, f32);
  const Tensor total = reduce("total", x, 1, Reducer::sum());
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return x(i, j) * total(i); });
  Schedule s(y);
  s[y].bind(s[y].axis(0), thread_x).unroll(s[y].axis(1)).launch_bounds(2);
  s[total].compute_at(s[y].axis(0)).unroll(s[total].reduce_axis());
  const KernelInfo kernel = build(s, {x, y}, Target::sim()).kernels().at(0);
  EXPECT_LE(kernel.registers, 32);
  EXPECT_GT(kernel.spilled_bytes, 0);
}

TEST(Ptx, AChoiceBetweenOneAndMinusZeroIsOfBits) {
  const Tensor x = placeholder("x", {64}, f32);
  const Tensor y = map("y", x, [](const Expr& v) { return select(v < 0, -0.0F, 1.0F); });
  const std::string ptx = build(default_schedule(y), {x, y}, Target::cuda(90)).ptx();
  EXPECT_THAT(ptx, HasSubstr("selp.b32"));
  EXPECT_THAT(ptx, ::testing::Not(HasSubstr("selp.f32")));
}

TEST(Ptx, AsksForTheOldestVersionThatItsArchitectureAllows) {
  const Tensor x = placeholder("x", {64}, f32);
  const Tensor y = silu(x);
  for (const auto& [arch, version] :
       {std::pair{80, ".version 8.1\n"}, {90, ".version 8.1\n"}, {120, ".version 8.7\n"}}) {
    if (codegen::newest_arch_for(arch) != arch) continue;
    Target target = Target::cuda(arch);
    EXPECT_THAT(build(default_schedule(y), {x, y}, target).ptx(), HasSubstr(version));
    target.cubins = {arch};
    EXPECT_THAT(build(default_schedule(y), {x, y}, target).ptx(), HasSubstr(version));
  }
}

TEST(Ptx, ALoadWithUnusedBytesLosesItsHintOfANewerVersion) {
  const std::string ptx =
      codegen::compile_to_ptx(R"(extern "C" __global__ void k(float4* x, float* y) {
    const float4 v = x[threadIdx.x];
    y[threadIdx.x] = v.x + v.y + v.z;
  })",
                              90);
  EXPECT_THAT(ptx, HasSubstr("ld.global.v4"));
  expect_assembles(ptx, 90);
}

TEST(Ptx, EachArchitectureHasItsOwnLimitOfSharedMemory) {
  const Tensor x = placeholder("x", {4, 30'000}, f32);
  const Tensor doubled = map("doubled", x, [](const Expr& v) { return v * 2; });
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return doubled(i, 29'999 - j); });
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x);
  s[doubled].compute_at(s[y].axis(0)).store_in(Memory::shared);
  for (const int arch : {80, 90})
    EXPECT_THAT(build(s, {x, y}, Target::sim(arch)).describe(),
                HasSubstr("120000 bytes of shared"));
  for (const int arch : {86, 89, codegen::newest_arch_for(120) == 120 ? 120 : 89})
    EXPECT_THAT([&] { build(s, {x, y}, Target::sim(arch)); },
                refuses(cat("the limit on sm_", arch, " is 101376")));
}

TEST(Ptx, AnUnknownArchitectureIsRefused) {
  const Tensor x = placeholder("x", {1}, bf16);
  const Tensor y = silu(x);
  EXPECT_THAT([&] { build(Schedule(y), {x, y}, Target::cuda(75)); },
              refuses("sm_75", "the choices are sm_80"));
}

}  // namespace
}  // namespace heddle::test
