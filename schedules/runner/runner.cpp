#include "schedules/runner/runner.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <utility>

#include "dsl/support/child_process.h"
#include "runtime/text.h"

namespace heddle::runner {
namespace {

constexpr int kRepeats = 5;
constexpr int kFinalRepeats = 9;
constexpr int kFinalRounds = 3;
constexpr size_t kFinalists = 5;
constexpr double kSecondsToStart = 300;  // it loads the tensors

// The first word, and the rest.
std::pair<std::string, std::string> split_word(const std::string& line) {
  const size_t space = line.find(' ');
  return {line.substr(0, space), space == std::string::npos ? "" : line.substr(space + 1)};
}

}  // namespace

Runner::Runner(std::vector<std::string> command, std::string folder, double seconds_per_trial)
    : command_(std::move(command)), seconds_per_trial_(seconds_per_trial) {
  command_.push_back(std::move(folder));
  start();
}

void Runner::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(HEDDLE_ERROR_INTERNAL, "cannot open a socket: ", std::generic_category().message(errno));
  socket_ = ends[0];
  child_ = spawn(command_, [&](posix_spawn_file_actions_t* actions) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
      posix_spawn_file_actions_adddup2(actions, ends[1], stream);
  });
  const int error = errno;
  close(ends[1]);
  if (child_ < 0) {
    stop();
    fail(HEDDLE_ERROR_FILE, "cannot run ", command_[0], ": ",
         std::generic_category().message(error));
  }
  const auto [word, rest] = split_word(read_line(kSecondsToStart).value_or(""));
  std::istringstream facts(rest);
  if (word == "ready" && std::getline(facts >> floor_ >> std::ws, gpu_)) return;
  const std::string end = stop();
  fail(HEDDLE_ERROR_DRIVER, "cannot measure: ", word == "error" ? rest : command_[0] + " " + end);
}

std::string Runner::stop() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  if (child_ < 0) return "";
  kill(child_, SIGKILL);
  const int status = wait_for(std::exchange(child_, -1));
  return WIFSIGNALED(status) ? cat("ended with signal ", WTERMSIG(status))
                             : cat("ended with status ", WEXITSTATUS(status));
}

std::optional<std::string> Runner::read_line(double seconds) const {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (std::string line;;) {
    const double left = seconds - std::chrono::duration<double>(Clock::now() - start).count();
    if (left <= 0) return std::nullopt;
    pollfd waiting{socket_, POLLIN, 0};
    if (poll(&waiting, 1, static_cast<int>(std::min(left, 60.0) * 1000) + 1) <= 0) continue;
    char next = 0;
    if (read(socket_, &next, 1) != 1) return "";
    if (next == '\n') return line;
    line += next;
  }
}

Record Runner::measure(Record candidate) {
  if (child_ < 0) start();
  candidate.gpu = gpu_;
  candidate.floor = floor_;
  const std::string request =
      cat(candidate.is_final ? kFinalRepeats : kRepeats, " ", candidate.schedule, "\n");
  send(socket_, request.data(), request.size(), MSG_NOSIGNAL);
  const std::optional<std::string> answer = read_line(seconds_per_trial_);
  std::tie(candidate.status, candidate.message) = split_word(answer.value_or(""));
  if (candidate.status == "ok") {
    std::istringstream(std::exchange(candidate.message, "")) >> candidate.microseconds;
    return candidate;
  }
  // Whatever went wrong may have damaged the child's context or its tensors.
  const std::string end = stop();
  if (!answer) {
    candidate.status = "timeout";
    candidate.message = cat("it had not finished after ", seconds_per_trial_, " s");
  } else if (candidate.status != "wrong" && candidate.status != "failed") {
    candidate.status = "crashed";
    candidate.message = "the process " + end;
  }
  return candidate;
}

std::vector<Record> Runner::measure_finalists(std::vector<Record> finalists) {
  for (int round = 0; round < kFinalRounds; ++round) {
    for (Record& finalist : finalists) {
      if (finalist.status != "ok") continue;
      const Record again = measure(finalist);
      if (round == 0 || again.status != "ok" || again.microseconds < finalist.microseconds)
        finalist = again;
    }
  }
  return finalists;
}

std::vector<Record> finalists(const std::vector<Record>& task) {
  const std::vector<Record> order = ranked(task);
  std::vector<Record> chosen;
  for (size_t place = 0; place < order.size(); ++place) {
    if (place < kFinalists || order[place].is_default) chosen.push_back(order[place]);
  }
  if (std::all_of(chosen.begin(), chosen.end(), std::mem_fn(&Record::is_final))) return {};
  for (Record& record : chosen) record.is_final = true;
  return chosen;
}

}  // namespace heddle::runner
