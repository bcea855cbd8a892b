#include <cstdlib>

#include "runtime/files.h"
#include "runtime/text.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Its names are those that C, or the generated code itself, has other uses for.
Module awkward_module() {
  const Tensor x = placeholder("int", {Size("n")}, f32);
  const Scalar gain("stream", f32), extra("result", i32), negates("new", boolean);
  const Tensor y = compute("_y", {x.size(0) + extra}, [&](const Expr& i) {
    const Expr value = x.read_or({i}, 0.0F) * gain;
    return Halide::select(check_data(value == value, "NaN /* at {} */ ?\?/", {i}) && negates,
                          -value, value);
  });
  return build(default_schedule(y), {x, gain, extra, negates, y}, Target::cuda());
}

constexpr std::array kCompilers{"cc -std=c99", "c++ -x c++ -std=c++17"};

bool builds(const TemporaryFolder& folder, const char* compiler, const char* rest) {
  const std::string command =
      cat("cd '", folder / "", "' && ", compiler, " -Wall -Wextra -Wconversion -pedantic-errors",
          " -Werror -I'" HEDDLE_TESTS_DIR "/../runtime/include' -isystem '" HEDDLE_DLPACK_DIR "' ",
          rest);
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe): our own paths, one thread
  return std::system(command.c_str()) == 0;
}

TEST(Embed, TheHeaderIsTypedAndSaysWhatEachArgumentIs) {
  EXPECT_THAT(awkward_module().embedded("scale").header,
              AllOf(HasSubstr("scale(\n    const DLTensor* int_,\n    float stream_,\n"
                              "    int32_t result_,\n    bool new_,\n    const DLTensor* arg_y,"),
                    HasSubstr("scale_indirect(\n    const DLTensor* int_,\n"
                              "    const float* stream_,\n    int32_t result_,"),
                    HasSubstr("int_: f32[n], read"), HasSubstr("a number that decides a shape")));
}

TEST(Embed, TheSourceIsValidC99AndCxxAndHoldsEveryByte) {
  const Module module = awkward_module();
  const Embedded files = module.embedded("scale");
  const TemporaryFolder folder;
  rt::write_file(folder / "scale.h", {files.header});
  // In the runtime's place, it writes out what it is given to load.
  rt::write_file(folder / "main.c", {files.source, R"(#include <stdio.h>
heddle_result heddle_load_once(const void* bytes, size_t size, heddle_module** module) {
  return fwrite(bytes, size, 1, stdout) == 1 && module ? HEDDLE_OK : HEDDLE_ERROR_FILE;
}
int main(void) {
  const heddle_module* module;
  return (int)scale_module(&module);
})"});
  for (const char* compiler : kCompilers) {
    ASSERT_TRUE(
        builds(folder, compiler,
               "main.c -no-pie -Wl,--unresolved-symbols=ignore-all -o main && ./main > bytes"))
        << compiler;
    EXPECT_TRUE(rt::read_file(folder / "bytes") == module.bundle());
  }
}

TEST(Embed, TensorsMayHaveTheNamesOfTypesMacrosAndItsOwnFunctions) {
  std::vector<Argument> arguments;
  std::vector<Tensor> inputs;
  for (const char* name :
       {"uint32_t", "DLTensor", "sum_module", "arg_sum_module", "heddle_status", "heddle_arg",
        "heddle_call", "HEDDLE_OK", "kDLCUDA", "INT32_MAX", "heddle_number11"})
    arguments.emplace_back(inputs.emplace_back(placeholder(name, {4}, f32)));
  const Scalar seed("seed", u32);
  const Tensor total = compute("uint8_t", {4}, [&](const Expr& i) {
    Expr value = Halide::cast(f32, Expr(seed));
    for (const Tensor& input : inputs) value += input(i);
    return value;
  });
  arguments.insert(arguments.end(), {seed, total});
  const Embedded files = build(default_schedule(total), arguments, Target::cuda()).embedded("sum");
  EXPECT_THAT(files.header,
              AllOf(HasSubstr("const DLTensor* arg_uint32_t,"), HasSubstr("sum_uint8_t_shape(")));
  const TemporaryFolder folder;
  rt::write_file(folder / "sum.h", {files.header});
  rt::write_file(folder / "sum.c", {files.source});
  for (const char* compiler : kCompilers)
    EXPECT_TRUE(builds(folder, compiler, "-fsyntax-only sum.c")) << compiler;
}

TEST(Embed, ANameThatCCannotTakeIsRefused) {
  const Module module = awkward_module();
  for (const char* name :
       {"", "my-pad", "2d", "switch", "heddle_call", "heddle", "DLTensor", "uint32_t", "main"})
    EXPECT_THAT([&] { module.embedded(name); },
                refuses(cat("'", name, "' cannot name a C function")));
}

}  // namespace
}  // namespace heddle::test
