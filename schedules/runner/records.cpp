#include <fcntl.h>
#include <heddle/records.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "dsl/support/json_outline.h"
#include "runtime/files.h"
#include "runtime/text.h"

namespace heddle {
namespace {

using Json = nlohmann::json;
// It keeps its keys in order, but searches them one by one, so it does not read.
using WrittenJson = nlohmann::ordered_json;

constexpr size_t kLongestLine = 1 << 20;
constexpr int kDeepestNesting = 8;

WrittenJson inputs_json(const std::vector<Record::Input>& inputs) {
  WrittenJson all = WrittenJson::array();
  for (const Record::Input& input : inputs) {
    WrittenJson& one = all.emplace_back(
        WrittenJson{{"name", input.name}, {"type", input.type}, {"shape", input.shape}});
    if (input.symbols != std::vector<std::string>(input.shape.size()))
      one["symbols"] = input.symbols;
    if (!std::is_sorted(input.layout.begin(), input.layout.end())) one["layout"] = input.layout;
  }
  return all;
}

// The library's own conversion casts any number, so it would round, wrap or overflow.
int whole_number(const Json& json, const std::string& subject) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() > INT32_MAX)
    fail(HEDDLE_ERROR_FILE, subject, " must be a whole number from 0 to ", INT32_MAX);
  return json.get<int>();
}

template <typename Integer>
std::vector<Integer> whole_numbers(const Json& list, const std::string& subject) {
  std::vector<Integer> numbers;
  for (const Json& item : list.get_ref<const Json::array_t&>())
    numbers.push_back(whole_number(item, subject));
  return numbers;
}

Record::Input input_from(const Json& json) {
  Record::Input input{json.at("name"), json.at("type"), {}, {}, {}};
  input.shape = whole_numbers<int64_t>(json.at("shape"), "each size of " + input.name);
  std::vector<int> in_order(input.shape.size());
  for (size_t axis = 0; axis < in_order.size(); ++axis) in_order[axis] = static_cast<int>(axis);
  input.symbols = json.value("symbols", std::vector<std::string>(input.shape.size()));
  input.layout = json.contains("layout")
                     ? whole_numbers<int>(json.at("layout"), "each axis of " + input.name)
                     : in_order;
  if (input.shape.size() > HEDDLE_MAX_RANK || input.symbols.size() != input.shape.size() ||
      !std::is_permutation(in_order.begin(), in_order.end(), input.layout.begin(),
                           input.layout.end())) {
    fail(HEDDLE_ERROR_FILE, "the shape or layout of ", input.name, " is impossible");
  }
  return input;
}

Record record_from(const std::string& line) {
  if (line.size() > kLongestLine)
    fail(HEDDLE_ERROR_FILE, "it is longer than ", kLongestLine, " bytes");
  if (JsonOutline(line, kDeepestNesting).is_too_deep())
    fail(HEDDLE_ERROR_FILE, "it nests deeper than ", kDeepestNesting);
  const Json json = Json::parse(line);
  const Json& version = json.at("version");
  if (version != 1 && version != Record::kVersion) {
    fail(HEDDLE_ERROR_FILE, "it has record format ", version.dump(),
         ", but this Heddle reads formats 1 to ", Record::kVersion);
  }
  Record record;
  record.version = version;
  record.name = json.at("operator");
  record.options = json.value("options", "");
  record.definition = json.at("definition");
  for (const Json& input : json.at("inputs")) record.inputs.push_back(input_from(input));
  record.gpu = json.at("gpu");
  record.arch = whole_number(json.at("arch"), "arch");
  record.knobs = json.at("knobs").get<std::map<std::string, std::string>>();
  record.schedule = json.at("schedule");
  record.nests = json.value("nests", std::vector<std::string>());
  record.compiler = json.value("compiler", "");
  record.is_default = json.value("default", false);
  record.status = json.at("status");
  record.message = json.value("message", "");
  record.microseconds = json.value("microseconds", 0.0);
  record.floor = json.value("floor", 0.0);
  record.is_final = json.value("final", false);
  record.loops = json.value("loops", "");
  if (record.status == "ok" && record.microseconds <= 0) fail(HEDDLE_ERROR_FILE, "it has no time");
  return record;
}

double in_hundredths(double value) {
  return std::round(value * 100) / 100;
}

}  // namespace

std::string Record::inputs_text() const {
  return join(inputs, ", ", [](const Input& input) {
    const bool is_plain = std::is_sorted(input.layout.begin(), input.layout.end());
    return cat(input.name, "=", input.type, "[", join(input.shape, ","), "]",
               is_plain ? "" : ":" + join(input.layout, ","));
  });
}

std::string Record::knobs_text() const {
  return knobs.empty()
             ? "the default knobs"
             : join(knobs, " ", [](const auto& knob) { return knob.first + "=" + knob.second; });
}

std::string Record::task() const {
  return cat(definition, " ", gpu, " ", inputs_json(inputs).dump());
}

std::string Record::json() const {
  WrittenJson json{{"version", version},
                   {"operator", name},
                   {"options", options},
                   {"definition", definition},
                   {"inputs", inputs_json(inputs)},
                   {"gpu", gpu},
                   {"arch", arch},
                   {"knobs", knobs},
                   {"schedule", schedule},
                   {"status", status}};
  if (status == "ok") json["microseconds"] = in_hundredths(microseconds);
  if (floor > 0) json["floor"] = in_hundredths(floor);
  if (is_default) json["default"] = true;
  if (is_final) json["final"] = true;
  if (!nests.empty()) json["nests"] = nests;
  if (!compiler.empty()) json["compiler"] = compiler;
  if (!message.empty()) json["message"] = message;
  if (!loops.empty()) json["loops"] = loops;
  return json.dump(-1, ' ', false, WrittenJson::error_handler_t::replace);
}

Records Records::load(const std::string& path) {
  return parse(rt::read_file(path), path);
}

// The JSON parser itself skips a byte order mark and a carriage return.
Records Records::parse(const std::string& text, const std::string& source) {
  if (text.rfind("\xFF\xFE", 0) == 0 || text.rfind("\xFE\xFF", 0) == 0)
    fail(HEDDLE_ERROR_FILE, source, " is in UTF-16; save it as UTF-8");
  Records records;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t\r\xEF\xBB\xBF") == std::string::npos) continue;
    try {
      records.all.push_back(record_from(line));
    } catch (const Json::parse_error& error) {
      records.problems.push_back(
          cat(source, ":", number, ": it is no whole JSON object, from byte ", error.byte, " on"));
    } catch (const Json::exception& error) {
      const std::string_view text = error.what();  // which starts with the library's [own code]
      records.problems.push_back(
          cat(source, ":", number, ": it is not a tuning record:", text.substr(text.find(' '))));
    } catch (const std::exception& error) {
      records.problems.push_back(cat(source, ":", number, ": ", error.what()));
    }
  }
  return records;
}

void Records::append(const std::string& path, const Record& record) {
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  bool is_written = file >= 0 && flock(file, LOCK_EX) == 0;
  if (is_written) {
    // A writer that was killed may have left half a line.
    char last = '\n';
    const off_t size = lseek(file, 0, SEEK_END);
    const bool is_torn = size > 0 && pread(file, &last, 1, size - 1) == 1 && last != '\n';
    const std::string line = cat(is_torn ? "\n" : "", record.json(), "\n");
    errno = ENOSPC;  // what a short write means
    is_written = write(file, line.data(), line.size()) == static_cast<ssize_t>(line.size());
  }
  const int error = errno;
  if (file >= 0) close(file);
  if (!is_written)
    fail(HEDDLE_ERROR_FILE, "cannot append to ", path, ": ",
         std::generic_category().message(error));
}

std::vector<std::vector<Record>> Records::tasks() const {
  std::vector<std::vector<Record>> grouped;
  std::map<std::string, size_t> positions;
  for (const Record& record : all) {
    const auto [at, is_new] = positions.try_emplace(record.task(), grouped.size());
    (is_new ? grouped.emplace_back() : grouped[at->second]).push_back(record);
  }
  return grouped;
}

std::vector<Record> ranked(const std::vector<Record>& task) {
  std::set<std::string> faulty;
  std::map<std::string, Record> latest;
  for (const Record& record : task) {
    if (record.status != "ok" && record.status != "built") faulty.insert(record.schedule);
    if (record.status != "ok") continue;
    Record& known = latest.try_emplace(record.schedule, record).first->second;
    if (record.is_final || !known.is_final) known = record;
  }
  std::vector<Record> order;
  for (const auto& [schedule, record] : latest) {
    if (faulty.count(schedule) == 0) order.push_back(record);
  }
  // The least of many short measurements is partly luck.
  const auto score = [](const Record& r) {
    return r.microseconds * (r.is_final ? 1 : 1.03) * (r.is_default ? 0.995 : 1);
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](const Record& a, const Record& b) { return score(a) < score(b); });
  return order;
}

}  // namespace heddle
