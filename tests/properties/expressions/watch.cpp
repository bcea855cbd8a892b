#include "tests/properties/expressions/watch.h"

#include <fcntl.h>

#include <cstdio>
#include <fstream>

#include "dsl/support/child_process.h"
#include "dsl/support/temporary_folder.h"
#include "runtime/files.h"

namespace heddle::test::expressions {
namespace {

constexpr int kMostSeconds = 600;

class Redirection {
 public:
  Redirection(int stream, const std::string& path) : stream_(stream), original_(dup(stream)) {
    std::fflush(nullptr);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
    dup2(file, stream);
    close(file);
  }
  ~Redirection() {
    std::fflush(nullptr);
    dup2(original_, stream_);
    close(original_);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;

 private:
  int stream_, original_;
};

void save(const Failure& failure, const std::string& path) {
  const auto& [call, output, tree, i, j] = failure.place;
  std::ofstream(path) << cat(static_cast<int>(failure.symptom), " ", call, " ", output, " ", tree,
                             " ", i, " ", j, " ", failure.message);
}

std::optional<Failure> load(const std::string& path) {
  std::ifstream in(path);
  int symptom = 0;
  if (!(in >> symptom)) return std::nullopt;
  Failure failure{static_cast<Failure::Symptom>(symptom), ""};
  auto& [call, output, tree, i, j] = failure.place;
  std::getline(in >> call >> output >> tree >> i >> j >> std::ws, failure.message, '\0');
  return failure;
}

std::optional<Failure> check_in_child(const Batch& batch, const Target& target,
                                      const std::string& path) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    alarm(kMostSeconds);
    if (const auto failure = check(batch, target)) save(*failure, path);
    std::fflush(nullptr);
    _exit(0);
  }
  const int status = wait_for(child);
  if (status == 0) return load(path);
  return Failure{Failure::Symptom::crashed, WIFSIGNALED(status)
                                                ? cat("it ended by signal ", WTERMSIG(status))
                                                : cat("it exited with ", WEXITSTATUS(status))};
}

}  // namespace

std::optional<Failure> watched_check(const Batch& batch, const Target& target) {
  const TemporaryFolder folder;
  std::optional<Failure> failure;
  {
    const Redirection out(STDOUT_FILENO, folder / "printed"),
        err(STDERR_FILENO, folder / "printed");
    failure = target.kind == Target::Kind::cuda ? check(batch, target)
                                                : check_in_child(batch, target, folder / "failure");
  }
  const std::string printed = rt::read_file(folder / "printed");
  if (printed.empty()) return failure;
  if (!failure) failure = Failure{Failure::Symptom::printed, "the values are right"};
  failure->message += ", and it printed: " + printed;
  return failure;
}

}  // namespace heddle::test::expressions
