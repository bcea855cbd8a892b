#include <gmock/gmock.h>
#include <heddle/records.h>

#include <thread>

#include "dsl/support/hash.h"
#include "dsl/support/temporary_folder.h"
#include "schedules/tuner/nests.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

Record measured(const std::string& schedule, double microseconds, bool is_final = false) {
  Record record{"pad",
                "pads=1,1",
                "d1",
                {{"x", "bf16", {4, 8}, {"n", ""}, {1, 0}}},
                "A GPU",
                90,
                {{"threads", schedule}},
                schedule};
  record.status = microseconds > 0 ? "ok" : "wrong";
  record.microseconds = microseconds;
  record.is_final = is_final;
  record.nests = {"n1", "n2"};
  record.compiler = "c1";
  return record;
}

TEST(TuningRecords, LoadWithAByteOrderMarkCarriageReturnsAndBlankLines) {
  const std::string line = measured("a", 2.5).json();
  const Records records = Records::parse("\xEF\xBB\xBF" + line + "\r\n\r\n  \n" + line, "f");
  EXPECT_THAT(records.problems, IsEmpty());
  ASSERT_EQ(records.all.size(), 2);
  EXPECT_EQ(records.all[0].json(), line);
  EXPECT_EQ(records.all[1].inputs_text(), "x=bf16[4,8]:1,0");
}

TEST(TuningRecords, ADamagedLineIsNamedAndTheRestLoad) {
  const std::string line = measured("a", 2.5).json();
  const auto changed = [&](const std::string& from, const std::string& to) {
    return std::string(line).replace(line.find(from), from.size(), to) + "\n";
  };
  const Records records =
      Records::parse(line.substr(0, 40) + "\n" + changed("\"version\":2", "\"version\":3") +
                         changed("\"gpu\"", "\"cpu\"") + changed("[1,0]", "[1,1]") +
                         changed("2.5", "-1") + std::string(5000, '[') + "\n" + line,
                     "f");
  EXPECT_EQ(records.all.size(), 1);
  EXPECT_THAT(records.problems,
              ElementsAre(StartsWith("f:1: it is no whole JSON"),
                          "f:2: it has record format 3, but this Heddle reads formats 1 to 2",
                          "f:3: it is not a tuning record: key 'gpu' not found",
                          "f:4: the shape or layout of x is impossible", "f:5: it has no time",
                          "f:6: it nests deeper than 8"));
}

TEST(TuningRecords, ANumberIsNeverRoundedOrWrappedIntoAnInteger) {
  const std::string line = measured("a", 2.5).json();
  for (const auto& [from, to, subject] :
       std::vector<std::array<std::string, 3>>{{"[4,8]", "[4,8.192e19]", "each size of x"},
                                               {"[4,8]", "[4.5,8]", "each size of x"},
                                               {"[4,8]", "[-4,8]", "each size of x"},
                                               {"[1,0]", "[1,4294967296]", "each axis of x"},
                                               {":90", ":1e30", "arch"}}) {
    const std::string changed = std::string(line).replace(line.find(from), from.size(), to);
    EXPECT_THAT(Records::parse(changed, "f").problems,
                ElementsAre("f:1: " + subject + " must be a whole number from 0 to 2147483647"));
  }
}

TEST(TuningRecords, ANestIsHashedByItsDepthsExtentsAndBindingsAlone) {
  EXPECT_THAT(
      tuner::nest_hashes("when n <= 5:\n"
                         "kernel y:\n"
                         "  for y.i0_o in (n + 255) / 256  [block_x]\n"
                         "    prefetch x, 4 iterations ahead\n"
                         "    compute z in shared memory:\n"
                         "      for z.k0 in 3\n"
                         "        z[...] += ...\n"
                         "    for y.i0_i in 256  [thread_x]\n"
                         "      y[...] = ...\n"
                         "kernel sorted:\n"
                         "  sorted[...] = a radix sort\n"),
      ElementsAre(short_hash("1 ? block_x\n3 3 serial\n2 256 thread_x\n"), "99aa06d3014798d8"));
}

TEST(TuningRecords, WritersAtOnceLoseNoLine) {
  const TemporaryFolder folder;
  std::vector<std::thread> writers(4);
  for (std::thread& writer : writers) {
    writer = std::thread([&] {
      for (int i = 1; i <= 200; ++i)
        Records::append(folder / "r", measured(std::string(5000, 'a'), i));
    });
  }
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(Records::load(folder / "r").all.size(), 800);
}

TEST(TuningRecords, AFinalTimeReplacesALuckyOneAndOneWrongRunDisqualifies) {
  std::vector<std::string> order;
  for (const Record& record :
       ranked({measured("lucky", 90), measured("sound", 101), measured("flaky", 50),
               measured("untimed", 99), measured("lucky", 110, true), measured("sound", 100, true),
               measured("flaky", 0, true)})) {
    order.push_back(record.schedule);
  }
  EXPECT_THAT(order, ElementsAre("sound", "untimed", "lucky"));
}

}  // namespace
}  // namespace heddle::test
