#include "runtime/bundle.h"

#include <array>
#include <type_traits>

#include "runtime/files.h"
#include "runtime/link.h"
#include "runtime/text.h"

namespace heddle::rt {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they lie in memory");

constexpr std::string_view kMagic{"\x89HEDDLE\n", 8};
constexpr size_t kHeaderBytes = 24;

// The one description of the format: Writer and Reader both walk it.
template <typename Archive, typename Record>
void fields(Archive& each, Record& r) {
  using T = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<T, Op>) {
    each(r.code, r.a, r.b, r.c, r.constant);
  } else if constexpr (std::is_same_v<T, Check>) {
    each(r.holds, r.message, r.details);
  } else if constexpr (std::is_same_v<T, Parameter>) {
    each(r.name, r.type_text, r.role, r.dtype.code, r.dtype.bits, r.dtype.lanes, r.shape, r.layout,
         r.read_by_host);
  } else if constexpr (std::is_same_v<T, Launch>) {
    each(r.kernel, r.threads, r.blocks, r.shared_bytes, r.arguments, r.code, r.waits);
    if (each.version >= 2) each(r.cluster_blocks);
  } else if constexpr (std::is_same_v<T, Cubin>) {
    each(r.arch, r.bytes);
  } else if constexpr (std::is_same_v<T, Code>) {
    each(r.symbol, r.ptx, r.cubins);
  } else if constexpr (std::is_same_v<T, Variant>) {
    each(r.name, r.program, r.guards, r.zeroed_bytes, r.launches);
  } else if constexpr (std::is_same_v<T, Fault>) {
    each(r.code, r.message);
  } else {
    each(r.name, r.schedule, r.arch, r.cuda_version, r.program, r.parameters, r.checks,
         r.workspace_bytes, r.faults, r.variants, r.codes);
  }
}

class Writer {
 public:
  template <typename... T>
  void operator()(const T&... values) {
    (write(values), ...);
  }
  const std::string& bytes() const { return bytes_; }

  uint32_t version = 1;

 private:
  template <typename T>
  void write(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      fields(*this, value);
    }
  }
  template <typename T>
  void write(const std::vector<T>& items) {
    write(static_cast<uint32_t>(items.size()));
    for (const T& item : items) write(item);
  }
  void write(const std::string& text) {
    write(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename... T>
  void operator()(T&... values) {
    (read(values), ...);
  }
  std::string_view rest() const { return rest_; }

  uint32_t version = 1;

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) fail(HEDDLE_ERROR_FILE, "a field runs past the end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint32_t read_count() {
    uint32_t count = 0;
    read(count);
    return count;
  }
  template <typename T>
  void read(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else {
      fields(*this, value);
    }
  }
  template <typename T>
  void read(std::vector<T>& items) {
    // Grown an item at a time, so that a false count cannot ask for more memory than the file has.
    for (uint32_t left = read_count(); left > 0; --left) read(items.emplace_back());
  }
  void read(std::string& text) { text = take(read_count()); }
  void read(bool& flag) { flag = take(1)[0] != 0; }

  std::string_view rest_;
};

constexpr std::array<uint32_t, 256> crc_table() {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
    table[byte] = crc;
  }
  return table;
}

bool starts_like_a_bundle(std::string_view bytes) {
  return bytes.substr(0, kMagic.size()) == kMagic.substr(0, bytes.size());
}

Reader checked_payload(std::string_view bytes, const std::string& source) {
  if (bytes.empty()) fail(HEDDLE_ERROR_FILE, source, " is empty");
  if (!starts_like_a_bundle(bytes)) fail(HEDDLE_ERROR_FILE, source, " is not a Heddle bundle");
  if (bytes.size() < kHeaderBytes) fail(HEDDLE_ERROR_FILE, source, " is cut off in its header");

  uint32_t version = 0;
  uint32_t checksum = 0;
  uint64_t size = 0;
  Reader header(bytes.substr(kMagic.size()));
  header(version, checksum, size);
  const std::string_view payload = header.rest();
  if (version < 1 || version > kBundleVersion) {
    fail(HEDDLE_ERROR_FILE, source, " has bundle format ", version,
         ", but this Heddle reads formats 1 to ", kBundleVersion);
  }
  if (payload.size() < size) {
    fail(HEDDLE_ERROR_FILE, source, " is cut off: it has ", bytes.size(), " of ",
         size + kHeaderBytes, " bytes");
  }
  if (payload.size() > size) fail(HEDDLE_ERROR_FILE, source, " has extra bytes after its end");
  if (crc32(payload) != checksum) {
    fail(HEDDLE_ERROR_FILE, source, " is damaged: its checksum does not match");
  }
  Reader reader(payload);
  reader.version = version;
  return reader;
}

uint32_t version_for(const Plan& plan) {
  for (const Variant& variant : plan.variants) {
    for (const Launch& launch : variant.launches) {
      if (launch.cluster_blocks != 1) return 2;
    }
  }
  return 1;
}

}  // namespace

uint32_t crc32(std::string_view bytes) {
  static constexpr std::array<uint32_t, 256> kTable = crc_table();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = kTable[(crc ^ static_cast<uint8_t>(byte)) & 255] ^ (crc >> 8);
  return ~crc;
}

std::string encode_bundle(const Plan& plan) {
  Writer payload;
  payload.version = version_for(plan);
  payload(plan);
  Writer header;
  header(payload.version, crc32(payload.bytes()), static_cast<uint64_t>(payload.bytes().size()));
  return std::string(kMagic) + header.bytes() + payload.bytes();
}

Plan decode_bundle(std::string_view bytes, const std::string& source) {
  Reader reader = checked_payload(bytes, source);
  Plan plan;
  try {
    reader(plan);
    if (!reader.rest().empty()) fail(HEDDLE_ERROR_FILE, "bytes follow the plan");
    link(plan);
    for (const Variant& variant : plan.variants) {
      for (const Launch& launch : variant.launches) {
        if (launch.code >= plan.codes.size()) fail(HEDDLE_ERROR_FILE, "a launch has no code");
      }
    }
  } catch (const Error& error) {
    fail(HEDDLE_ERROR_FILE, source, " is damaged: ", error.what());
  }
  return plan;
}

Plan read_bundle(const std::string& path) {
  return decode_bundle(read_file(path, starts_like_a_bundle), path);
}

}  // namespace heddle::rt
