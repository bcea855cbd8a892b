#include <heddle/registry.h>

#include <algorithm>

#include "dsl/ops/registry/parse.h"

namespace heddle::registry {

Options::Options(const std::vector<std::string>& pairs) {
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) refuse_value("'", pair, "' is not KEY=VALUE");
    const std::string key = trimmed(pair.substr(0, equals));
    if (!values_.emplace(key, trimmed(pair.substr(equals + 1))).second)
      refuse_value(key, " is given twice");
  }
}

void Options::allow_only(const std::vector<std::string>& known, const std::string& owner) const {
  for (const auto& [key, value] : values_) {
    if (std::count(known.begin(), known.end(), key) > 0) continue;
    refuse_value(owner, " has no option ", key, " (given ", value, "); it has ",
                 known.empty() ? "none" : join(known, ", "));
  }
}

const std::string& Options::text(const std::string& key) const {
  if (!has(key)) refuse_value("option ", key, " is needed: add --set ", key, "=...");
  return values_.at(key);
}

int Options::integer(const std::string& key) const {
  return static_cast<int>(parse_integer(text(key), key, -INT32_MAX, INT32_MAX));
}

double Options::real(const std::string& key, double otherwise) const {
  return has(key) ? parse_real(text(key), key) : otherwise;
}

bool Options::flag(const std::string& key, bool otherwise) const {
  return has(key) ? choice(key, {"false", "true", "0", "1"}) % 2 == 1 : otherwise;
}

int Options::choice(const std::string& key, const std::vector<std::string>& choices) const {
  if (!has(key)) return 0;
  const auto found = std::find(choices.begin(), choices.end(), lower_case(text(key)));
  if (found == choices.end())
    refuse_value(key, ": '", text(key), "' is not one of ", join(choices, ", "));
  return static_cast<int>(found - choices.begin());
}

}  // namespace heddle::registry
