#include "dsl/support/cache.h"

#include <filesystem>
#include <fstream>
#include <future>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

namespace fs = std::filesystem;

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile
class CompileCache : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* old = std::getenv("HEDDLE_CACHE")) before_ = old;
    use(folder_.path());
  }
  void TearDown() override { use(before_); }
  static void use(const std::string& path) { setenv("HEDDLE_CACHE", path.c_str(), 1); }
  // NOLINTEND(concurrency-mt-unsafe)

  int64_t entries() const { return std::distance(fs::directory_iterator(folder_.path()), {}); }

  static Module padded(double value, int threads = 256, int arch = 90) {
    const Tensor x = placeholder("x", {4, 64}, f32);
    const Tensor y = pad(x, {1, 1}, PadMode::constant, value);
    return build(default_schedule(y, {{"threads", threads}}), {x, y}, Target::cuda(arch));
  }

  TemporaryFolder folder_;
  std::string before_;
};

TEST_F(CompileCache, ASecondBuildAddsNothingAndAnyChangeIsAMiss) {
  const Module first = padded(0);
  const int64_t after_one = entries();
  const Module again = padded(0);
  EXPECT_EQ(entries(), after_one);
  EXPECT_EQ(again.cuda_source(), first.cuda_source());
  EXPECT_EQ(again.kernels()[0].block_shape, "thread_x 256");
  for (const Module& other : {padded(-0.0), padded(1e-30), padded(0, 128), padded(0, 256, 80)})
    EXPECT_NE(other.bundle(), first.bundle());
  use("");
  EXPECT_EQ(padded(0).bundle(), first.bundle());
}

TEST_F(CompileCache, DamagedEntriesAndAnUnusableFolderOnlyCostTime) {
  const std::string bundle = padded(0).bundle();
  for (const fs::directory_entry& file : fs::directory_iterator(folder_.path()))
    std::fstream(file.path(), std::ios::in | std::ios::out).seekp(200) << "damage";
  EXPECT_EQ(padded(0).bundle(), bundle);
  use("/dev/null/cache");
  EXPECT_EQ(padded(0).bundle(), bundle);
}

TEST_F(CompileCache, WritersAtOnceNeverShowAPartOfAnEntry) {
  const CacheEntry entry{std::string(300'000, 'x'), "", "a\nb"};
  std::vector<std::future<bool>> users(4);
  for (std::future<bool>& user : users) {
    user = std::async(std::launch::async, [&] {
      bool is_whole = true;
      for (int key = 0; key < 40; ++key)
        is_whole =
            cached(std::to_string(key), [&] { return CacheEntry(entry); }) == entry && is_whole;
      return is_whole;
    });
  }
  for (std::future<bool>& user : users) EXPECT_TRUE(user.get());
  EXPECT_EQ(entries(), 40);
  EXPECT_EQ(cached("7", [] { return CacheEntry(); }), entry);
}

}  // namespace
}  // namespace heddle::test
