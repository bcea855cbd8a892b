// Operators by name, for front ends: their tensors, their options, and how to define them.
#pragma once

#include <heddle/argument.h>

#include <any>
#include <map>

namespace heddle::registry {

/// An operator's options, from KEY=VALUE pairs. A value that does not fit is refused by name.
class Options {
 public:
  explicit Options(const std::vector<std::string>& pairs);

  /// Refuses a key that is not among `known`.
  void allow_only(const std::vector<std::string>& known, const std::string& owner) const;
  const std::map<std::string, std::string>& all() const { return values_; }

  bool has(const std::string& key) const { return values_.count(key) > 0; }
  /// Refuses a missing key.
  const std::string& text(const std::string& key) const;
  int integer(const std::string& key) const;
  double real(const std::string& key, double otherwise) const;
  bool flag(const std::string& key, bool otherwise) const;
  /// The position of the value among `choices`, or 0 if there is none.
  int choice(const std::string& key, const std::vector<std::string>& choices) const;

  /// Whether a value that is given for a run-time scalar becomes a constant instead.
  bool fixes_scalars = false;

 private:
  std::map<std::string, std::string> values_;
};

struct Option {
  std::string name, help;
};

/// What an operator makes of some placeholders.
struct Applied {
  std::vector<Argument> scalars;
  std::vector<Argument> outputs;
  /// The value of each scalar that the options need not give.
  std::map<std::string, std::string> values = {};
  /// Empty, or a Scheduler (heddle/tune.h). The registry only carries it.
  std::any schedule = {};

  /// The tensors, then the scalars, then the outputs that are not in place.
  std::vector<Argument> signature(const std::vector<Tensor>& tensors) const;
};

struct Entry {
  std::string name;
  std::string summary;  // a sentence on what it does
  std::vector<std::string> tensors;
  std::vector<Option> options;
  std::function<Applied(const std::vector<Tensor>& tensors, const Options& options)> define;
  /// It takes element types that Heddle cannot compute with.
  bool only_moves_data = false;
  /// The tensors that may be left out. `define` then gets only the others.
  std::vector<std::string> optional = {};

  bool needs(const std::string& tensor) const;
  /// Calls `define`, but refuses missing or unknown tensors and unknown options. The placeholders
  /// have the names of `tensors`, in that order.
  Applied apply(const std::vector<Tensor>& placeholders, const Options& given) const;
};

/// A plain value. A program adds its own operators to a copy of the library's.
using Entries = std::vector<Entry>;

const Entries& library();
/// The first with this name. Refuses an unknown one, and lists the choices.
const Entry& find(const Entries& entries, const std::string& name);

/// The operator NAME_gradient. After the tensors of `forward` it takes grad_out, grad_out_2, ...,
/// one for each float output, and gives grad_TENSOR for each float tensor.
Entry gradient_of(const Entry& forward);

}  // namespace heddle::registry
