// What each subcommand of `heddle` does. Refusals are thrown as heddle::Error.
#pragma once

#include <string>
#include <vector>

namespace heddle::cli {

struct Request {
  std::string subject;  // an operator or a bundle
  std::string input, output;
  std::vector<std::string> options, knobs, placeholders;
  std::string target = "auto", arch = "sm_90", emit = "bundle";
};

void list_operators();
void run(const Request& request);
void compile(const Request& request);
void inspect(const Request& request);

}  // namespace heddle::cli
