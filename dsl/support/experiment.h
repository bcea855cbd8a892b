#pragma once
#include <cstdlib>
#include <string>
namespace heddle {
inline int experiment(const std::string& name, int otherwise) {
  const char* given = std::getenv(("X_" + name).c_str());
  return given != nullptr ? std::atoi(given) : otherwise;
}
}  // namespace heddle
