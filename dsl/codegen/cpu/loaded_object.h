#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace heddle::codegen {

/// An x86-64 object file from Halide's back end, linked into this process. Halide's own JIT cannot
/// take machine code that it made earlier, and `dlopen` would need a linker.
class LoadedObject {
 public:
  /// `outside` gives the address of a symbol that the file does not define, or null.
  LoadedObject(const std::string& file, const std::function<void*(const std::string&)>& outside);

  void* address_of(const std::string& symbol) const { return defined_.at(symbol); }

 private:
  std::shared_ptr<char> memory_;
  std::map<std::string, void*> defined_;
};

}  // namespace heddle::codegen
