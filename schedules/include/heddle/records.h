// Tuning records: one line of JSON for each measurement. docs/tuning.md defines the format.
#pragma once

#include <heddle/error.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace heddle {

struct Record {
  static constexpr int kVersion = 2;

  struct Input {
    std::string name, type;
    std::vector<int64_t> shape;
    std::vector<std::string> symbols;  // for each axis the name of its Size, or "" for a constant
    std::vector<int> layout;
  };

  /// With `inputs` and `arch`, these are the key by which a record is found.
  std::string name, options;
  /// The compiler's hash of what the operator computes and of its knobs, at any size.
  std::string definition;
  std::vector<Input> inputs;
  std::string gpu;
  int arch = 0;

  std::map<std::string, std::string> knobs;
  std::string schedule;  // the compiler's hash of the code that these knobs gave
  bool is_default = false;

  /// "ok", "wrong", "failed", "crashed" or "timeout". A candidate that has not run is "built".
  std::string status = "built";
  std::string message = {};
  double microseconds = 0, floor = 0;
  bool is_final = false;   // timed again, and for longer, among the best
  std::string loops = {};  // of a finalist

  int version = kVersion;               // of the format that it was written in
  std::vector<std::string> nests = {};  // for each kernel, a hash of the outline of its loops
  std::string compiler = {};            // the build of Heddle that made `definition` and `schedule`

  /// Such as "x=bf16[32,64], mask=bool[32,1]".
  std::string inputs_text() const;
  std::string knobs_text() const;
  /// What the records of one search have in common.
  std::string task() const;
  std::string json() const;
};

struct Records {
  std::vector<Record> all;
  /// Lines that were skipped, each as "FILE:LINE: cause".
  std::vector<std::string> problems;

  static Records load(const std::string& path);
  static Records parse(const std::string& text, const std::string& source);
  /// Several processes may append at once, and one that is killed costs at most its last line.
  static void append(const std::string& path, const Record& record);

  /// The records of each search, in the order of the file.
  std::vector<std::vector<Record>> tasks() const;
};

/// One record for each schedule that ran right every time, the best first. A final time replaces an
/// earlier one, and only a clear lead beats a finalist or the default.
std::vector<Record> ranked(const std::vector<Record>& task);

/// A page that needs no other file: each search's curve, its knobs' effects and its winner.
std::string report_html(const Records& records);
/// The part of that page on the records of one search.
std::string search_report(const std::vector<Record>& task);

}  // namespace heddle
