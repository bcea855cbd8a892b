// Builds operators of the gallery, or all of them, into FOLDER/NAME.heddle. It needs no GPU.
//
//   heddle_production ARCH FOLDER [NAME...]
//
// NAME.forward and NAME.backward are the two passes of an operator in training, and NAME.by_hand is
// the backward pass that was written by hand.
#include <filesystem>
#include <iostream>
#include <sstream>

#include "bench/gradients/passes.h"

namespace {

using namespace heddle;

void write_bundles(int arch, const std::filesystem::path& folder, std::vector<std::string> names) {
  if (names.empty()) {
    for (const auto& each : production::full_size_operators()) names.push_back(each.first);
  }
  std::filesystem::create_directories(folder);
  for (const std::string& name : names) {
    const production::Signature signature = production::signature_named(name);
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
