// The data of one call: its random inputs, and the values that each stage must have.
#pragma once

#include <map>

#include "tests/properties/dice.h"
#include "tests/properties/exact.h"
#include "tests/properties/listing.h"

namespace heddle::test::pipelines {

/// A size up to `most`. Those around the lengths of vectors, warps and blocks are likeliest.
int random_size(Dice& dice, int most);

class Case {
 public:
  /// What the call's data is like.
  enum class Flavour { small_integers, eighths, reals, extremes, negative_zeros };

  explicit Case(Flavour flavour) : flavour_(flavour) {}

  /// Of a tensor or, with rank 0, of a Size or a Scalar.
  template <typename T>
  const Exact& operator[](const Named<T>& named) const {
    return values_.at(named.code);
  }
  void set(const std::string& code, const Exact& values) { values_.emplace(code, values); }

  Exact random_data(Dice& dice, const Sizes& shape, Type type) const;

  /// The results that must report a fault in this data.
  std::vector<Tensor> faulty;

 private:
  Flavour flavour_;
  std::map<std::string, Exact> values_;
};

/// Both ends count.
Exact random_integers(Dice& dice, const Sizes& shape, int64_t least, int64_t most);

}  // namespace heddle::test::pipelines
