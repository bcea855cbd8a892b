// Builds operators of the gallery, or all of them, into FOLDER/NAME.heddle. It needs no GPU.
//
//   heddle_production ARCH FOLDER [NAME...]
#include <filesystem>
#include <iostream>
#include <sstream>

#include "bench/production/full_size.h"

namespace {

using namespace heddle;

void write_bundles(int arch, const std::filesystem::path& folder, std::vector<std::string> names) {
  const auto operators = production::full_size_operators();
  if (names.empty()) {
    for (const auto& each : operators) names.push_back(each.first);
  }
  std::filesystem::create_directories(folder);
  for (const std::string& name : names) {
    const auto found = operators.find(name);
    if (found == operators.end())
      throw std::invalid_argument("the gallery has no operator " + name);
    const production::Signature& signature = found->second;
    const std::filesystem::path path = folder / (name + ".heddle");
    build(signature.schedule(), signature.arguments, Target::cuda(arch)).save(path);
    std::cout << path.string() << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  int arch = 0;
  if (argc < 3 || !(std::istringstream(argv[1]) >> arch)) {
    std::cerr << "usage: heddle_production ARCH FOLDER [NAME...], where ARCH is 90 for sm_90\n";
    return 2;
  }
  try {
    write_bundles(arch, argv[2], {argv + 3, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
