#include "cli/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/files.h"

namespace heddle::cli {

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  struct stat info{};
  if (stat(path_.c_str(), &info) != 0) rt::fail_to("read", path_, errno);
  if (!S_ISREG(info.st_mode)) {
    piped_ = std::make_shared<std::string>(rt::read_file(path_));
    size_ = piped_->size();
    return;
  }
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) rt::fail_to("read", path_, errno);
  size_ = lseek(descriptor_, 0, SEEK_END);
}

MappedFile::~MappedFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

MappedFile::Part MappedFile::part(size_t first, size_t count) const {
  if (piped_) return {std::string_view(*piped_).substr(first, count), piped_};
  if (count == 0) return {"", nullptr};
  const size_t slack = first % sysconf(_SC_PAGESIZE), length = slack + count;
  void* start =
      mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, static_cast<off_t>(first - slack));
  if (start == MAP_FAILED) rt::fail_to("map", path_, errno);
  return {{static_cast<const char*>(start) + slack, count},
          {start, [length](void* mapped) { munmap(mapped, length); }}};
}

}  // namespace heddle::cli
