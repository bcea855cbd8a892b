#include "runtime/files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <memory>
#include <optional>
#include <random>
#include <system_error>

#include "runtime/text.h"

namespace heddle::rt {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

bool write_all(std::FILE* file, const std::vector<std::string_view>& pieces) {
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, file) != 1) return false;
  }
  return std::fflush(file) == 0;
}

// With a slash at its end.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// Where the links lead, even if nothing is there yet. None for an open stream, such as /dev/stdout.
std::optional<std::string> followed(const std::string& path) {
  constexpr int kMostLinks = 40;  // as in Linux
  std::string place = path;
  std::array<char, PATH_MAX> target{};
  for (int links = 0; links < kMostLinks; ++links) {
    const ssize_t length = readlink(place.c_str(), target.data(), target.size());
    if (length <= 0) return place;
    place = folder_of(place);
    struct statfs system{};
    if (statfs(place.c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) return {};
    if (target[0] == '/') place.clear();
    place.append(target.data(), length);
  }
  fail_to("write", path, ELOOP);
}

// A new file. Where the file system allows, it has no name until it is whole, so that a writer that
// is killed leaves nothing behind.
class Draft {
 public:
  Draft(const std::string& folder, mode_t mode) {
    // Processes on other machines may share the folder, and have this one's id.
    std::random_device random;
    name_ = cat(folder, ".heddle-", std::hex, random(), random(), ".tmp");
    int descriptor = -1;
    if (access(kOpenFiles, F_OK) == 0)
      descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor < 0) {
      descriptor = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      is_named_ = descriptor >= 0;
    }
    if (descriptor >= 0) file_.reset(fdopen(descriptor, "wb"));
  }
  ~Draft() {
    if (is_named_) unlink(name_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Null, with the cause in errno, if it could not be made.
  std::FILE* file() const { return file_.get(); }

  bool become(const std::string& path) {
    if (!is_named_) {
      const std::string open_file = cat(kOpenFiles, fileno(file()));
      if (linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0)
        return false;
    }
    is_named_ = std::rename(name_.c_str(), path.c_str()) != 0;
    return !is_named_;
  }

 private:
  static constexpr const char* kOpenFiles = "/proc/self/fd/";

  std::string name_;
  File file_;
  bool is_named_ = false;
};

// Only root may give a file away, and some file systems have no modes.
void copy_owner_and_mode(const struct stat& from, int file) {
  [[maybe_unused]] const bool has_group =
      fchown(file, from.st_uid, from.st_gid) == 0 || fchown(file, -1, from.st_gid) == 0;
  fchmod(file, from.st_mode & ALLPERMS);
}

// With an access list, the mode's bits for the group are the list's mask, and not the group's own.
void copy_access_list(const std::string& from, int file) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t bytes = getxattr(from.c_str(), kName, list.data(), list.size());
  if (bytes < 0) {
    fremovexattr(file, kName);  // which the folder may have given it
  } else if (fsetxattr(file, kName, list.data(), bytes, 0) != 0) {
    fail_to("keep the access list of", from, errno);
  }
}

}  // namespace

void fail_to(const char* action, const std::string& path, int error) {
  fail(HEDDLE_ERROR_FILE, "cannot ", action, " ", path, ": ",
       std::generic_category().message(error));
}

std::string read_file(const std::string& path, bool (*is_wanted)(std::string_view start)) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read", path, errno);
  std::string bytes;
  std::array<char, 1 << 14> chunk{};
  const auto read_chunk = [&] {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) fail_to("read", path, errno);
    bytes.append(chunk.data(), count);
  };
  read_chunk();
  if (is_wanted != nullptr && !is_wanted(bytes)) return bytes;
  struct stat info{};
  if (fstat(fileno(file.get()), &info) == 0 && S_ISREG(info.st_mode)) bytes.reserve(info.st_size);
  while (std::feof(file.get()) == 0) read_chunk();
  return bytes;
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces,
                Durability durability) {
  const std::optional<std::string> target = followed(path);
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  // A rename would replace a device or a pipe itself, and what a stream has written so far.
  if (!target || (exists && !S_ISREG(old.st_mode))) {
    const File file(std::fopen(path.c_str(), "ab"));
    if (!file || !write_all(file.get(), pieces)) fail_to("write", path, errno);
    return;
  }
  // A rename asks only for the folder's permission.
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0)
    fail_to("write", path, errno);

  Draft draft(folder_of(*target), exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE);
  if (draft.file() == nullptr) fail_to("write", path, errno);
  if (exists) {
    copy_access_list(path, fileno(draft.file()));
    copy_owner_and_mode(old, fileno(draft.file()));
  }
  if (!write_all(draft.file(), pieces) ||
      (durability == Durability::synced && fsync(fileno(draft.file())) != 0) ||
      !draft.become(*target))
    fail_to("write", path, errno);
}

}  // namespace heddle::rt
