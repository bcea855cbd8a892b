// Gives your own operators the `heddle` command's ops, run, compile and tune. Define
// heddle_add_operators, and link Heddle::main.
#pragma once

#include <heddle/heddle.h>

#include <map>

namespace heddle::cli {

/// The KEY=VALUE pairs of --set. A value that does not fit is refused by name.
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

/// An operator applied to placeholders.
struct Instance {
  std::vector<Argument> scalars;
  std::vector<Argument> outputs;
  /// Without one, it is default_schedule.
  std::function<Schedule(const Knobs&)> schedule = {};
  /// What `run` and `tune` pass for the scalars.
  std::map<std::string, std::string> values = {};
};

struct Operator {
  struct Option {
    std::string name, help;
  };

  std::string name;
  std::vector<std::string> tensors;
  std::vector<Option> options;
  /// It takes element types that Heddle cannot compute with.
  bool only_moves_data = false;
  std::function<Instance(const std::vector<Tensor>& tensors, const Options& options)> define;
  /// The tensors that may be left out. `define` then gets only the others.
  std::vector<std::string> optional = {};

  bool needs(const std::string& tensor) const;
};

}  // namespace heddle::cli

/// `operators` holds the library's.
void heddle_add_operators(std::vector<heddle::cli::Operator>& operators);
