#include "dsl/support/cache.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "dsl/support/hash.h"
#include "runtime/files.h"
#include "runtime/text.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = uintmax_t{512} << 20;
constexpr const char* kSuffix = ".heddle-cache";

// Empty where there is to be no cache.
fs::path folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing here sets them
  if (const char* own = std::getenv("HEDDLE_CACHE")) return own;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (caches != nullptr && *caches != '\0') return fs::path(caches) / "heddle";
  return home != nullptr && *home != '\0' ? fs::path(home) / ".cache/heddle" : fs::path();
}

std::optional<CacheEntry> read_entry(const fs::path& path) {
  std::error_code missing;
  if (!fs::is_regular_file(path, missing)) return std::nullopt;
  const std::string bytes = rt::read_file(path);
  const size_t start = std::min(bytes.find('\n'), bytes.size());
  if (bytes.substr(0, start) != hash(std::string_view(bytes).substr(start))) return std::nullopt;
  CacheEntry entry;
  for (size_t at = start + 1; at < bytes.size();) {
    const size_t text = bytes.find('\n', at) + 1;
    entry.push_back(bytes.substr(text, std::stoul(bytes.substr(at, text - at))));
    at = text + entry.back().size();
  }
  fs::last_write_time(path, fs::file_time_type::clock::now(), missing);
  return entry;
}

// Keeps the entries that were used last.
void trim(const fs::path& cache) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(cache)) {
    if (file.path().extension() == kSuffix)
      entries.emplace_back(file.last_write_time(), file.path());
  }
  std::sort(entries.rbegin(), entries.rend());
  uintmax_t bytes = 0;
  for (const auto& [time, path] : entries) {
    bytes += fs::file_size(path);
    if (bytes > kMostBytes) fs::remove(path);
  }
}

void write_entry(const fs::path& path, const CacheEntry& entry) {
  const std::string body =
      "\n" + join(entry, "", [](const std::string& part) { return cat(part.size(), "\n", part); });
  fs::create_directories(path.parent_path());
  rt::write_file(path, {hash(body), body}, rt::Durability::none);
  // One entry in 256 pays for looking at all.
  if (path.filename().string().rfind("00", 0) == 0) trim(path.parent_path());
}

}  // namespace

CacheEntry cached(const std::string& key, const std::function<CacheEntry()>& make) {
  const fs::path cache = folder();
  if (cache.empty()) return make();
  const fs::path path = cache / (hash(key) + kSuffix);
  // NOLINTBEGIN(bugprone-empty-catch): the cache only saves time
  try {
    if (auto entry = read_entry(path)) return *entry;
  } catch (const std::exception&) {
  }
  CacheEntry entry = make();
  try {
    write_entry(path, entry);
  } catch (const std::exception&) {
  }
  // NOLINTEND(bugprone-empty-catch)
  return entry;
}

const std::string& library_identity() {
  static const std::string identity = []() -> std::string {
    Dl_info library{};
    struct stat file{};
    if (dladdr(reinterpret_cast<void*>(trim), &library) == 0 || stat(library.dli_fname, &file) != 0)
      return "";
    return cat(file.st_ino, " ", file.st_size, " ", file.st_mtim.tv_sec, " ", file.st_mtim.tv_nsec);
  }();
  return identity;
}

}  // namespace heddle
