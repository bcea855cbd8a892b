#include "runtime/bundle.h"

#include <filesystem>

#include "runtime/evaluator.h"
#include "runtime/files.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

const std::string& pad_bundle() {
  static const std::string bytes = [] {
    const Tensor x = placeholder("x", {4, 30}, bf16);
    const Tensor y = pad(x, {1, 1});
    return build(default_schedule(y), {x, y}, Target::cuda()).bundle();
  }();
  return bytes;
}

auto decoding(const std::string& bytes) {
  return [bytes] { rt::decode_bundle(bytes, "pad.heddle"); };
}

TEST(Bundle, SurvivesARoundTripThroughAFile) {
  const TemporaryFolder folder;
  rt::write_file(folder / "pad.heddle", {pad_bundle()});
  const Module module = Module::load(folder / "pad.heddle");
  EXPECT_EQ(module.bundle(), pad_bundle());
  EXPECT_THAT(module.describe(), ::testing::HasSubstr("pad: bf16[4,32], output"));
}

TEST(Bundle, ItsChecksumIsTheStandardCrc32) {
  EXPECT_EQ(rt::crc32("123456789"), 0xCBF43926);
}

TEST(Bundle, CutOffAnywhereIsRefused) {
  for (size_t size = 1; size < pad_bundle().size(); size += size < 64 ? 1 : 97) {
    EXPECT_THAT(decoding(pad_bundle().substr(0, size)), refuses("pad.heddle is cut off")) << size;
  }
  EXPECT_THAT(decoding(""), refuses("pad.heddle is empty"));
  EXPECT_THAT(decoding(pad_bundle() + "x"), refuses("extra bytes"));
}

TEST(Bundle, DamageAnotherFormatAndANewerVersionAreToldApart) {
  const auto changed = [](size_t at) {
    std::string bytes = pad_bundle();
    bytes[at] ^= 2;
    return decoding(bytes);
  };
  EXPECT_THAT(changed(1), refuses("is not a Heddle bundle"));
  EXPECT_THAT(changed(8), refuses("has bundle format 3, but this Heddle reads formats 1 to 2"));
  EXPECT_THAT(changed(pad_bundle().size() / 2), refuses("checksum does not match"));
}

TEST(Bundle, APlanThatPointsOutsideItselfIsRefusedDespiteItsChecksum) {
  const auto with = [](const std::function<void(rt::Plan&)>& change) {
    rt::Plan plan = rt::decode_bundle(pad_bundle(), "");
    change(plan);
    return decoding(rt::encode_bundle(plan));
  };
  EXPECT_THAT(with([](rt::Plan& p) { p.workspace_bytes = 9999; }), refuses("a value is undefined"));
  EXPECT_THAT(with([](rt::Plan& p) { p.program[0] = {rt::Opcode::add}; }),
              refuses("used before it is defined"));
  EXPECT_THAT(with([](rt::Plan& p) { p.program[0] = {rt::Opcode::extent, 0, 2}; }),
              refuses("an axis is undefined"));
  EXPECT_THAT(with([](rt::Plan& p) { p.program[0] = {rt::Opcode::extent, 1}; }),
              refuses("depends on an output"));
  EXPECT_THAT(with([](rt::Plan& p) { p.parameters[0].layout = {1, 1}; }),
              refuses("no permutation"));
  EXPECT_THAT(with([](rt::Plan& p) { p.variants.clear(); }), refuses("no variant"));
}

TEST(Files, AFailedWriteLeavesNothingAndALinkStaysALink) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { rt::write_file(folder / "missing/a", {"x"}); },
              refuses("cannot write", "No such file"));
  rt::write_file(folder / "a", {"old"});
  std::filesystem::create_symlink("a", folder / "link");
  rt::write_file(folder / "link", {"n", "ew"});
  EXPECT_EQ(rt::read_file(folder / "a"), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 2);
}

TEST(Evaluator, MagicNumbersDivideExactly) {
  __extension__ using Uint128 = unsigned __int128;
  for (const int64_t d : {1LL, 2LL, 3LL, 7LL, 258LL, 65'537LL, (1LL << 31) - 1, (1LL << 40) + 1}) {
    const int64_t shift = rt::compute(rt::Opcode::shift, d, 0, 0);
    for (const int64_t n : {int64_t{0}, d - 1, d, INT32_MAX / d * d, int64_t{INT32_MAX},
                            INT64_MAX / d * d - 1, INT64_MAX}) {
      const auto wide = static_cast<uint64_t>(rt::compute(rt::Opcode::magic64, d, 0, 0));
      EXPECT_EQ(static_cast<int64_t>(((Uint128{wide} * n >> 64) + n) >> shift), n / d);
      if (n > INT32_MAX || d > INT32_MAX) continue;
      const auto narrow = static_cast<uint32_t>(rt::compute(rt::Opcode::magic32, d, 0, 0));
      EXPECT_EQ(static_cast<uint32_t>((uint64_t{narrow} * n >> 32) + n) >> shift, n / d);
    }
  }
}

TEST(Evaluator, ArithmeticSaturates) {
  EXPECT_EQ(rt::compute(rt::Opcode::mul, int64_t{1} << 40, int64_t{1} << 40, 0), INT64_MAX);
  EXPECT_EQ(rt::compute(rt::Opcode::div, INT64_MIN, -1, 0), INT64_MAX);
  EXPECT_EQ(rt::compute(rt::Opcode::mod, -7, 0, 0), 0);
}

}  // namespace
}  // namespace heddle::test
