#include "runtime/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "runtime/text.h"

namespace heddle::rt {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail_to(const char* action, const std::string& path, int error) {
  fail(HEDDLE_ERROR_FILE, "cannot ", action, " ", path, ": ",
       std::generic_category().message(error));
}

bool write_all(std::FILE* file, const std::vector<std::string_view>& pieces) {
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, file) != 1) return false;
  }
  return std::fflush(file) == 0;
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read", path, errno);
  std::string bytes;
  struct stat info{};
  if (fstat(fileno(file.get()), &info) == 0 && S_ISREG(info.st_mode)) bytes.reserve(info.st_size);
  std::array<char, 1 << 14> chunk{};
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) fail_to("read", path, errno);
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces,
                Durability durability) {
  // A rename would replace a device, a pipe or a link itself instead of writing to it.
  struct stat info{};
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    const File file(std::fopen(path.c_str(), "wb"));
    if (!file || !write_all(file.get(), pieces)) fail_to("write", path, errno);
    return;
  }
  std::array<char, PATH_MAX> resolved{};
  const std::string target = realpath(path.c_str(), resolved.data()) ? resolved.data() : path;

  static std::atomic<unsigned> serial{0};
  const std::string draft = cat(target, ".", getpid(), "-", serial++, ".tmp");
  const File file(std::fopen(draft.c_str(), "wb"));
  if (!file) fail_to("write", path, errno);
  if (!write_all(file.get(), pieces) ||
      (durability == Durability::synced && fsync(fileno(file.get())) != 0) ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const int error = errno;
    std::remove(draft.c_str());
    fail_to("write", path, error);
  }
}

}  // namespace heddle::rt
