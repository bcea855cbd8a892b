// One module for the `cpu` target at a time, behind C functions, so that bench/cpu/run.py can time
// it in turns with PyTorch. A function that can fail returns its message, or null.
#include <cstring>
#include <sstream>

#include "bench/production/full_size.h"
#include "cli/operators.h"
#include "dsl/ir/types.h"
#include "dsl/module/compile.h"
#include "dsl/ops/registry/parse.h"

namespace {

using namespace heddle;

struct Subject {
  Module module;
  std::vector<heddle_parameter> parameters;
  std::map<std::string, std::string> defaults;  // of scalars
  std::map<std::string, Value> given = {};
  std::vector<Value> arguments = {};
};

std::unique_ptr<Subject> subject;

const char* message_of(const std::function<void()>& action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

std::vector<std::string> words_of(const char* text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

void open(const production::Signature& signature, std::map<std::string, std::string> defaults) {
  const Module module = build(signature.schedule(), signature.arguments, Target::cpu());
  subject = std::make_unique<Subject>(Subject{module, module.parameters(), std::move(defaults)});
}

}  // namespace

extern "C" {

const char* open_from_gallery(const char* name) {
  static const auto gallery = production::full_size_operators();
  return message_of([&] { open(gallery.at(name), {}); });
}

// With the words that the command takes after --arg and --set.
const char* open_from_registry(const char* name, const char* placeholders, const char* settings) {
  return message_of([&] {
    const registry::Entry entry = cli::find_operator(name);
    std::vector<Tensor> given, tensors;
    for (const std::string& text : words_of(placeholders))
      given.push_back(registry::parse_placeholder(text, text));
    for (const std::string& tensor : entry.tensors) {
      if (const auto found = registry::find_named(given, tensor)) tensors.push_back(*found);
    }
    registry::Options options(words_of(settings));
    options.fixes_scalars = true;
    const registry::Applied applied = entry.apply(tensors, options);
    open({applied.signature(tensors), {}}, applied.values);
  });
}

// Null past the last.
const char* parameter_at(size_t index, int* role, int* type_code, int* type_bits) {
  if (index >= subject->parameters.size()) return nullptr;
  const heddle_parameter& parameter = subject->parameters[index];
  *role = parameter.role;
  *type_code = parameter.dtype.code;
  *type_bits = parameter.dtype.bits;
  return parameter.name;
}

// Copies the `span` elements from `data` on.
void give_tensor(size_t index, const void* data, int64_t span, int rank, const int64_t* shape,
                 const int64_t* strides) {
  const heddle_parameter& parameter = subject->parameters.at(index);
  const Array all(halide_type(parameter.dtype), {span});
  std::memcpy(all.data(), data, span * all.type().bytes());
  subject->given.emplace(parameter.name,
                         all.view({shape, shape + rank}, {strides, strides + rank}));
}

void give_number(size_t index, double number) {
  const heddle_parameter& parameter = subject->parameters.at(index);
  subject->given.emplace(parameter.name, parameter.dtype.code == kDLFloat
                                             ? Value(number)
                                             : Value(static_cast<int64_t>(number)));
}

// The first call allocates the outputs, and later ones write to the same.
const char* call() {
  return message_of([] {
    if (subject->arguments.empty()) {
      std::vector<Value> inputs;
      for (const heddle_parameter& parameter : subject->parameters) {
        if (parameter.role == HEDDLE_OUTPUT) continue;
        if (subject->given.count(parameter.name) == 0)
          give_number(&parameter - subject->parameters.data(),
                      std::stod(subject->defaults.at(parameter.name)));
        inputs.push_back(subject->given.at(parameter.name));
      }
      subject->arguments = with_outputs(subject->module, inputs);
    }
    subject->module.call(subject->arguments);
  });
}

void* tensor_at(size_t index, int* rank, int64_t* shape, int64_t* strides) {
  const Array& array = *subject->arguments.at(index).array;
  *rank = static_cast<int>(array.shape().size());
  std::copy(array.shape().begin(), array.shape().end(), shape);
  std::copy(array.strides().begin(), array.strides().end(), strides);
  return array.data();
}

}  // extern "C"
