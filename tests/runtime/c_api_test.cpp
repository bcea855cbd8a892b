#include <dlfcn.h>

#include "tests/support/targets.h"

extern "C" heddle_result heddle_test_load_from_c(const char* path);

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A two-stage pad of bf16[n,c,w], channels-last, and arguments that it would accept. The arrays
// only claim to be on a GPU, so every test must be refused before a launch.
class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    static const std::string bundle = [] {
      const Tensor x = placeholder("x", {Size("n"), 3, Size("w")}, bf16, {0, 2, 1});
      const Scalar before("before", i32);
      const Tensor active = silu(x);
      const Tensor y = pad(active, {before, 0});
      Schedule s(y);
      s[active].compute_root();
      return build(s, {x, before, {"out", y}}, Target::cuda()).bundle();
    }();
    ASSERT_EQ(heddle_load(bundle.data(), bundle.size(), &module), HEDDLE_OK);
    x.device = out.device = {kDLCUDA, 0};
    args[1].value.integer = 2;
  }
  void TearDown() override { heddle_free(module); }

  std::string refusal(heddle_result expected = HEDDLE_ERROR_ARGUMENT) {
    EXPECT_EQ(
        heddle_call(module, args.data(), args.size(), workspace, workspace_bytes, nullptr, nullptr),
        expected);
    return heddle_last_error();
  }

  heddle_module* module = nullptr;
  Array input{bf16, {2, 3, 8}}, output{bf16, {2, 3, 10}}, scratch{u8, {128}};
  DLTensor x = input.dl_tensor(), out = output.dl_tensor();
  std::vector<heddle_arg> args{
      {HEDDLE_ARG_TENSOR, {&x}}, {HEDDLE_ARG_INT, {}}, {HEDDLE_ARG_TENSOR, {&out}}};
  void* workspace = scratch.data();
  size_t workspace_bytes = 96;
};

TEST_F(CApi, AnswersQueriesWithoutOutputsOrData) {
  heddle_parameter parameter{};
  ASSERT_EQ(heddle_parameter_at(module, 0, &parameter), HEDDLE_OK);
  EXPECT_STREQ(parameter.type_text, "bf16[n,3,w]:0,2,1");
  args[2] = {};
  x.data = nullptr;
  std::array<int64_t, 3> shape{}, strides{};
  ASSERT_EQ(heddle_output_shape(module, args.data(), 3, 2, shape.data(), strides.data()),
            HEDDLE_OK);
  EXPECT_THAT(shape, ElementsAre(2, 3, 10));
  EXPECT_THAT(strides, ElementsAre(30, 1, 3));
  size_t bytes = 0;
  ASSERT_EQ(heddle_workspace_size(module, args.data(), 3, &bytes), HEDDLE_OK);
  EXPECT_EQ(bytes, 96);
}

TEST_F(CApi, RefusesAWrongTypeRankOrShape) {
  x.dtype = {kDLFloat, 32, 1};
  EXPECT_EQ(refusal(), "pad: argument 0 (x) must have dtype bf16, but has f32");
  x.dtype = out.dtype;
  x.ndim = 2;
  EXPECT_THAT(refusal(), HasSubstr("(x) must have rank 3 (bf16[n,3,w]:0,2,1), but has rank 2"));
  x.ndim = 3;
  x.shape[1] = 2;
  EXPECT_THAT(refusal(),
              HasSubstr("(x) must have shape [2,3,8] (bf16[n,3,w]:0,2,1), but has [2,2,8]"));
  x.shape[1] = 3;
  x.shape[0] = int64_t{1} << 31;
  EXPECT_THAT(refusal(), HasSubstr("(x) has size 2147483648 on axis 0"));
  x.shape[0] = 2;
  args[1].value.integer = 1;
  EXPECT_THAT(refusal(), HasSubstr("(out) must have shape [2,3,9]"));
}

TEST_F(CApi, RefusesAWrongScalarOrCount) {
  args[1].value.integer = int64_t{1} << 32;
  EXPECT_THAT(refusal(), HasSubstr("(before) must fit i32, but is 4294967296"));
  args[1].kind = HEDDLE_ARG_FLOAT;
  EXPECT_THAT(refusal(), HasSubstr("(before) must be an integer"));
  args.pop_back();
  EXPECT_EQ(refusal(), "pad takes 3 arguments (x, before, out), but got 2");
}

TEST_F(CApi, RefusesAWrongDeviceOrPointer) {
  x.device = {kDLCPU, 0};
  EXPECT_THAT(refusal(), HasSubstr("(x) must be on a CUDA device, but is on the CPU"));
  x.device = {kDLCUDA, 1};
  EXPECT_THAT(refusal(), HasSubstr("(out) is on device 0, but earlier tensors are on device 1"));
  x.device = out.device;
  x.byte_offset = 1;
  EXPECT_THAT(refusal(), HasSubstr("(x) is not aligned to its 2-byte elements"));
  x.data = nullptr;
  EXPECT_THAT(refusal(), HasSubstr("(x) has a null data pointer"));
}

TEST_F(CApi, RefusesOverlapsAndAShortWorkspace) {
  workspace_bytes = 95;
  EXPECT_THAT(refusal(), HasSubstr("needs a workspace of 96 bytes, but got 95"));
  workspace_bytes = 96;
  workspace = out.data;
  EXPECT_THAT(refusal(), HasSubstr("(out) overlaps the workspace"));
  workspace = scratch.data();
  x.data = static_cast<char*>(out.data) + 118;
  EXPECT_THAT(refusal(), HasSubstr("(out) is written, but overlaps argument 0 (x)"));
  x.data = input.data();
  out.strides[1] = 9;
  EXPECT_THAT(refusal(), HasSubstr("several elements one address"));
}

TEST_F(CApi, SaysSoWhenThereIsNoDriver) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  EXPECT_THAT(refusal(HEDDLE_ERROR_DRIVER), HasSubstr("no NVIDIA driver was found"));
}

TEST(CHeader, WorksFromCAndNoExceptionCrossesIt) {
  EXPECT_EQ(heddle_test_load_from_c("no/such.heddle"), HEDDLE_ERROR_FILE);
  EXPECT_STREQ(heddle_last_error(), "cannot read no/such.heddle: No such file or directory");
  EXPECT_EQ(heddle_test_load_from_c(nullptr), HEDDLE_ERROR_ARGUMENT);
  EXPECT_STREQ(heddle_last_error(), "path is null");
}

}  // namespace
}  // namespace heddle::test
