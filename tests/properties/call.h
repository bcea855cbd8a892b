// One call of a module, on guarded tensors with random strides.
#pragma once

#include "tests/properties/guarded.h"
#include "tests/properties/signature.h"

namespace heddle::test::pipelines {

class Call {
 public:
  Call(const Pipeline& pipeline, const Signature& signature, const Case& data, Recipe& recipe,
       int number);

  /// Throws what the module throws, or std::logic_error if the call left anything wrong.
  void check(const Module& module, Target::Kind target) const;
  /// Adds the same call of a module `m`, with the inputs' values if they are few.
  void write(Listing& listing) const;

 private:
  void pack_a_pair(Dice dice);
  /// False if it reports a fault that the data has.
  bool run(const Module& module, Target::Kind target) const;
  bool is_faulty(const Tensor& result) const;

  const Pipeline& pipeline_;
  const Signature& signature_;
  const Case& data_;
  std::vector<Guarded> tensors_;  // one for each slot
  std::vector<Value> scalars_;
};

}  // namespace heddle::test::pipelines
