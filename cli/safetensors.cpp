#include "cli/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "dsl/support/json_outline.h"
#include "runtime/tensor_view.h"
#include "runtime/text.h"

namespace heddle::cli {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit

// A type's first entry is its name.
const std::vector<std::pair<std::string, Type>>& known_dtypes() {
  static const std::vector<std::pair<std::string, Type>> table{
      {"BF16", bf16},      {"F16", f16},        {"F32", f32},        {"F64", f64},
      {"I8", i8},          {"I16", i16},        {"I32", i32},        {"I64", i64},
      {"U8", u8},          {"U16", u16},        {"U32", u32},        {"U64", u64},
      {"BOOL", boolean},   {"F8_E4M3", f8e4m3}, {"F8_E5M2", f8e5m2}, {"F8_E4M3FNUZ", u8},
      {"F8_E5M2FNUZ", u8}, {"F8_E8M0", u8},     {"C64", u64}};
  return table;
}

bool is_list_of_sizes(const Json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const Json& item) {
           return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
         });
}

// What people hand us in place of a safetensors file, by its first bytes.
const char* other_format(std::string_view start) {
  static constexpr std::array<std::pair<std::string_view, const char*>, 6> kFormats{
      {{"\x93NUMPY", "a NumPy .npy file; convert it with safetensors.numpy.save_file"},
       {"PK\3\4",
        "a zip archive, such as PyTorch's .pt or NumPy's .npz; convert it with "
        "save_file from safetensors.torch or safetensors.numpy"},
       {"\x80\x02\x8a\x0a", "an old PyTorch .pt file; convert it with safetensors.torch.save_file"},
       {"GGUF", "a GGUF file"},
       {"\x89HEDDLE\n", "a Heddle bundle"},
       {"version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"}}};
  // The length of a header may look like any of them.
  if (start.size() > sizeof(uint64_t) && start[sizeof(uint64_t)] == '{') return nullptr;
  for (const auto& [magic, name] : kFormats) {
    if (start.substr(0, magic.size()) == magic) return name;
  }
  return nullptr;
}

MappedFile::Part part_of(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {*owner, owner};
}

MappedFile::Part part_of(const Array& array) {
  std::vector<uint8_t> row_major(array.shape().size());
  std::iota(row_major.begin(), row_major.end(), 0);
  const auto dense = std::make_shared<const Array>(
      rt::footprint_of(array.dl_tensor(), row_major).is_dense ? array : array.copy());
  const size_t bytes = dense->count() * dense->type().bytes();
  return {{static_cast<const char*>(dense->data()), bytes}, dense};
}

// From the sizes, so that it holds for types that Heddle does not know.
int64_t element_bytes(const Array::Sizes& shape, size_t bytes) {
  int64_t count = 1;
  for (const int64_t size : shape) count = rt::saturating_mul(count, size);
  return count > 0 ? static_cast<int64_t>(bytes) / count : INT64_MAX;
}

}  // namespace

std::string dtype_in_file(Type type) {
  const auto& table = known_dtypes();
  return std::find_if(table.begin(), table.end(),
                      [&](const auto& entry) { return entry.second == type; })
      ->first;
}

bool StoredArray::is_opaque() const {
  return dtype != dtype_in_file(array.type());
}

template <typename... Parts>
void TensorFile::refuse(const Parts&... parts) const {
  fail(HEDDLE_ERROR_FILE, file_.path(), " ", parts...);
}

TensorFile::TensorFile(std::string path) : file_(std::move(path)) {
  const MappedFile::Part start = file_.part(0, std::min<size_t>(file_.size(), 32));
  if (const char* other = other_format(start.bytes))
    refuse("is not a safetensors file, but ", other);
  uint64_t header_bytes = 0;
  if (file_.size() < sizeof header_bytes) {
    refuse("is cut off: it has ", file_.size(), " bytes, too few for a safetensors file");
  }
  std::memcpy(&header_bytes, start.bytes.data(), sizeof header_bytes);
  if (header_bytes > kMostHeaderBytes) {
    refuse("is not a safetensors file: it does not start with the length of a header");
  }
  data_start_ = sizeof header_bytes + header_bytes;
  if (file_.size() < data_start_) {
    refuse("is cut off in its header: it has ", file_.size(), " of at least ", data_start_,
           " bytes");
  }
  read_header(file_.part(sizeof header_bytes, header_bytes).bytes);
  check_offsets();
}

void TensorFile::read_header(std::string_view header) {
  const JsonOutline outline(header, 8);
  if (outline.is_too_deep()) refuse("is not a safetensors file: its header is nested too deeply");
  if (outline.repeated_key()) refuse("has two tensors named ", *outline.repeated_key());
  const Json json = Json::parse(header, nullptr, false);
  if (!json.is_object()) refuse("is not a safetensors file: its header is no JSON object");
  for (const auto& [name, item] : json.items()) {
    if (name == "__metadata__") {
      metadata_ = item.dump();
      continue;
    }
    const auto field = [&entry = item](const char* key) {
      return entry.is_object() ? entry.value(key, Json()) : Json();
    };
    const Json offsets = field("data_offsets");
    if (!field("dtype").is_string() || !is_list_of_sizes(field("shape")) ||
        !is_list_of_sizes(offsets) || offsets.size() != 2 || offsets[0] > offsets[1]) {
      refuse("is damaged: tensor ", name, " lacks a valid dtype, shape or data_offsets");
    }
    const Entry& entry = entries_[name] = {field("dtype"), field("shape").get<Array::Sizes>(),
                                           offsets[0], offsets[1]};
    if (entry.last > file_.size() - data_start_) {
      refuse("is cut off: tensor ", name, " ends at byte ", data_start_ + entry.last,
             ", but the file has ", file_.size());
    }
  }
}

// The format has no byte that is not one tensor's, so that a file cannot also be another kind.
void TensorFile::check_offsets() const {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> spans;
  for (const auto& [name, entry] : entries_) spans.emplace_back(entry.first, entry.last, name);
  std::sort(spans.begin(), spans.end());
  uint64_t end = 0;
  std::string_view previous;
  for (const auto& [first, last, name] : spans) {
    if (first < end) refuse("is damaged: tensors ", previous, " and ", name, " overlap");
    if (first > end)
      refuse("is damaged: the ", first - end, " bytes before ", name, " belong to no tensor");
    end = last;
    previous = name;
  }
  if (data_start_ + end < file_.size())
    refuse("is damaged: its last ", file_.size() - data_start_ - end, " bytes belong to no tensor");
}

StoredArray TensorFile::get(const std::string& name, bool as_bytes) const {
  if (!has(name)) {
    constexpr size_t kLongestList = 200;
    const std::string names = join(entries_, ", ", [](const auto& entry) { return entry.first; });
    refuse("has no tensor named ", name, "; it has ",
           names.empty() ? "none" : names.substr(0, kLongestList),
           names.size() > kLongestList ? "..." : "");
  }
  const Entry& entry = entries_.at(name);
  const auto& table = known_dtypes();
  const auto type = std::find_if(table.begin(), table.end(),
                                 [&](const auto& known) { return known.first == entry.dtype; });
  if (type == table.end())
    refuse("gives ", name, " the dtype ", entry.dtype, ", which Heddle does not know");
  int64_t bytes = type->second.bytes();
  for (const int64_t size : entry.shape) bytes = rt::saturating_mul(bytes, size);
  if (static_cast<uint64_t>(bytes) != entry.last - entry.first) {
    refuse("is damaged: ", name, " is ", entry.dtype, "[", join(entry.shape, ","), "], but has ",
           entry.last - entry.first, " bytes");
  }
  const Array array(
      as_bytes && type->second.is_float() && type->second.bits() == 8 ? Type(u8) : type->second,
      entry.shape);
  std::memcpy(array.data(), file_.part(data_start_ + entry.first, bytes).bytes.data(), bytes);
  return {array, entry.dtype};
}

FileParts TensorFile::encode(const StoredArrays& tensors, const TensorFile* base) {
  struct Item {
    std::string name, dtype;
    Array::Sizes shape;
    MappedFile::Part data;
  };
  std::vector<Item> items;
  for (const auto& [name, stored] : tensors)
    items.push_back({name, stored.dtype, stored.array.shape(), part_of(stored.array)});
  Json header = Json::object();
  if (base != nullptr) {
    // One mapping for all, since a process may have fewer of them than a file has tensors.
    const auto [data, owner] =
        base->file_.part(base->data_start_, base->file_.size() - base->data_start_);
    for (const auto& [name, entry] : base->entries_) {
      if (tensors.count(name) > 0) continue;
      items.push_back({name,
                       entry.dtype,
                       entry.shape,
                       {data.substr(entry.first, entry.last - entry.first), owner}});
    }
    if (!base->metadata_.empty()) header["__metadata__"] = Json::parse(base->metadata_);
  }
  // The widest types first, so that every tensor lies aligned for a reader that maps the file.
  std::stable_sort(items.begin(), items.end(), [](const Item& a, const Item& b) {
    return element_bytes(a.shape, a.data.bytes.size()) >
           element_bytes(b.shape, b.data.bytes.size());
  });
  FileParts parts(1);
  size_t offset = 0;
  for (const Item& item : items) {
    const size_t end = offset + item.data.bytes.size();
    header[item.name] = {
        {"dtype", item.dtype}, {"shape", item.shape}, {"data_offsets", {offset, end}}};
    parts.push_back(item.data);
    offset = end;
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();
  parts[0] = part_of(std::string(reinterpret_cast<const char*>(&length), sizeof length) + text);
  return parts;
}

}  // namespace heddle::cli
