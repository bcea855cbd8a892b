#include "cli/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "runtime/files.h"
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
  fail(HEDDLE_ERROR_FILE, path_, " ", parts...);
}

TensorFile::TensorFile(std::string path) : path_(std::move(path)), bytes_(rt::read_file(path_)) {
  uint64_t header_bytes = 0;
  if (bytes_.size() < sizeof header_bytes) {
    refuse("is cut off: it has ", bytes_.size(), " bytes, too few for a safetensors file");
  }
  std::memcpy(&header_bytes, bytes_.data(), sizeof header_bytes);
  if (header_bytes > kMostHeaderBytes) {
    refuse("is not a safetensors file: it does not start with the length of a header");
  }
  data_start_ = sizeof header_bytes + header_bytes;
  if (bytes_.size() < data_start_) {
    refuse("is cut off in its header: it has ", bytes_.size(), " of at least ", data_start_,
           " bytes");
  }
  read_header(std::string_view(bytes_).substr(sizeof header_bytes, header_bytes));
}

void TensorFile::read_header(std::string_view header) {
  std::set<std::string> names;
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > 8) refuse("is not a safetensors file: its header is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key &&
        !names.insert(parsed.get<std::string>()).second) {
      refuse("has two tensors named ", parsed.get<std::string>());
    }
    return true;
  };
  const Json json = Json::parse(header, on_event, false);
  if (!json.is_object()) refuse("is not a safetensors file: its header is no JSON object");
  for (const auto& [name, item] : json.items()) {
    if (name == "__metadata__") continue;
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
    if (entry.last > bytes_.size() - data_start_) {
      refuse("is cut off: tensor ", name, " ends at byte ", data_start_ + entry.last,
             ", but the file has ", bytes_.size());
    }
  }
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
  std::memcpy(array.data(), bytes_.data() + data_start_ + entry.first, bytes);
  return {array, entry.dtype};
}

void write_tensor_file(const std::string& path, const std::map<std::string, StoredArray>& tensors) {
  // The widest types first, so that every tensor lies aligned for a reader that maps the file.
  std::vector<std::pair<std::string, StoredArray>> sorted(tensors.begin(), tensors.end());
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return a.second.array.type().bytes() > b.second.array.type().bytes();
  });
  Json header = Json::object();
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (auto& [name, stored] : sorted) {
    Array& array = stored.array;
    std::vector<uint8_t> row_major(array.shape().size());
    std::iota(row_major.begin(), row_major.end(), 0);
    if (!rt::footprint_of(array.dl_tensor(), row_major).is_dense) array = array.copy();
    pieces.emplace_back(static_cast<const char*>(array.data()),
                        array.count() * array.type().bytes());
    header[name] = {{"dtype", stored.dtype},
                    {"shape", array.shape()},
                    {"data_offsets", {offset, offset + pieces.back().size()}}};
    offset += pieces.back().size();
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof length};
  pieces[1] = text;
  rt::write_file(path, pieces);
}

}  // namespace heddle::cli
