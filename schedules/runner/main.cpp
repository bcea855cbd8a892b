// heddle_runner measures the candidates that `heddle tune --export` built. It needs only the
// driver.
#include <algorithm>
#include <filesystem>
#include <iostream>

#include "schedules/runner/job.h"
#include "schedules/runner/runner.h"

namespace heddle::runner {
namespace {

constexpr double kSecondsPerTrial = 20;

void measure_folder(const std::string& folder) {
  const std::vector<Record> candidates = Records::load(candidates_path(folder)).all;
  const std::string path = folder + "/records.jsonl";
  Runner runner({"/proc/self/exe", "--serve"}, folder, kSecondsPerTrial);
  std::vector<Record> done;
  for (const Record& record :
       std::filesystem::exists(path) ? Records::load(path).all : std::vector<Record>()) {
    if (record.gpu == runner.gpu()) done.push_back(record);
  }
  const auto find = [](const std::vector<Record>& records, const Record& wanted) {
    return std::find_if(records.begin(), records.end(),
                        [&](const Record& r) { return r.schedule == wanted.schedule; });
  };
  const auto keep = [&](Record result) {
    const auto built = find(candidates, result);
    result.loops = result.is_final && built != candidates.end() ? built->loops : "";
    done.push_back(result);
    Records::append(path, result);
    std::cout << result.knobs_text() << ": " << result.status << " ";
    (result.status == "ok" ? std::cout << result.microseconds << " us"
                           : std::cout << result.message)
        << "\n";
  };
  for (const Record& candidate : candidates) {
    if (find(done, candidate) == done.end()) keep(runner.measure(candidate));
  }
  for (const Record& finalist : runner.measure_finalists(finalists(done))) keep(finalist);
  std::cout << "The results are in " << path << "\n";
}

}  // namespace
}  // namespace heddle::runner

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2 && words[0] == "--serve") return heddle::runner::serve(words[1]);
    if (words.size() != 1 || words[0].rfind('-', 0) == 0) {
      std::cerr << "Usage: heddle_runner FOLDER\nMeasures what `heddle tune --export FOLDER` "
                   "built, into FOLDER/records.jsonl.\n";
      return 2;
    }
    heddle::runner::measure_folder(words[0]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "heddle_runner: " << error.what() << "\n";
    return 1;
  }
}
