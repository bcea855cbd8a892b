// What each subcommand of `heddle` does. Refusals are thrown as heddle::Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heddle::cli {

struct Request {
  std::string subject;  // an operator or a bundle
  std::vector<std::string> inputs;
  std::string output, name;
  std::vector<std::string> options, knobs, placeholders, records, cubins;
  std::string target = "auto", arch = "sm_90", emit = "bundle", after;
  bool explains = false, takes_default = false, shows_all = false, is_gradient = false;

  std::optional<int> trials;
  std::optional<double> seconds;
  double time_limit = 20, tolerance = -1;
  std::vector<std::string> start;
  std::string search = "model", replay, export_to;
  uint64_t seed = 0;
  bool only_winners = false;
};

void list_operators(const Request& request);
void run(const Request& request);
void compile(const Request& request);
void inspect(const Request& request);
void embed(const Request& request);
void tune(const Request& request);
void merge(const Request& request);
void report(const Request& request);

}  // namespace heddle::cli
