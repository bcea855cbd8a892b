// Terms of most data span so few exponents that one integer holds a bin's exact sum. It is then
// cut into the digits of dsl/ops/composites/exact_sum.h. Wider data takes a pass for each window of
// exponents.
#include <algorithm>
#include <array>
#include <vector>

#include "dsl/codegen/cpu/externs.h"
#include "dsl/ops/composites/exact_sum.h"

namespace heddle::codegen {
namespace {

using namespace ops;

__extension__ using Int128 = __int128;

constexpr int kFlags = kBinSumRows - 1;
constexpr int kTermsForATable = 1 << 18;  // of the value of each 16-bit term

template <typename Word, int kFraction>
class FloatSums {
 public:
  FloatSums(const int* keys, const Word* terms, const int64_t* rows, int count, int bins)
      : keys_(keys), terms_(terms), rows_(rows), count_(count), bins_(bins) {}

  void add_all(int64_t scratch) const {
    for (int row = 0; row < kBinSumRows; ++row) std::fill_n(at<int>(rows_[row]), bins_, 0);
    // Zeros wrap around, and so do not count as the least.
    Word least = kMagnitude, most = 0;
    for (int e = 0; e < count_; ++e) {
      const Word size = terms_[e] & kMagnitude;
      least = std::min(least, static_cast<Word>(size - 1));
      most = std::max(most, size);
    }
    if (most >> kFraction == kSpecial) flag_specials();
    const int last = std::min<int>(most >> kFraction, kSpecial - 1);
    int first = std::min<int>(least >> kFraction, last);
    // Besides its exponents a sum has a mantissa, the carries of all terms, a sign and a mark.
    int others = kFraction + 3;
    while (int64_t{count_} >> (others - kFraction - 3) != 0) ++others;
    if (last - first + others < 64) return add_window(at<int64_t>(scratch), first, last);
    for (; first <= last; first += 128 - others)
      add_window(at<Int128>(scratch), first, std::min(first + 127 - others, last));
  }

 private:
  static constexpr Word kMagnitude = static_cast<Word>(~Word{0}) >> 1;
  static constexpr Word kMinusZero = kMagnitude + 1U, kFractions = (1 << kFraction) - 1;
  static constexpr int kSpecial = kMagnitude >> kFraction, kBias = kSpecial / 2;

  void flag_specials() const {
    for (int e = 0; e < count_; ++e) {
      const Word size = terms_[e] & kMagnitude;
      if (keys_[e] < 0 || size >> kFraction != kSpecial) continue;
      at<int>(rows_[kFlags])[keys_[e]] |= size != Word{kSpecial} << kFraction ? kHasNan
                                          : size != terms_[e]                 ? kHasMinusInfinity
                                                                              : kHasInfinity;
    }
  }

  // The lowest bit of a sum marks that it has a term other than -0.
  template <typename Sum>
  void add_window(Sum* sums, int first, int last) const {
    const int lowest = std::max(first, 1);
    // By sign and exponent, which outside the window count for nothing.
    struct Scale {
      Sum leading_one, last_place;
    };
    std::vector<Scale> scales(size_t{2} * (kSpecial + 1));
    for (int exponent = first; exponent <= last; ++exponent) {
      const Sum unit = Sum{2} << (std::max(exponent, lowest) - lowest);
      const Sum one = exponent > 0 ? unit << kFraction : 0;
      scales[exponent] = {one, unit};
      scales[kSpecial + 1 + exponent] = {-one, -unit};
    }
    const auto value_of = [scale = scales.data()](Word term) {
      const Scale& own = scale[term >> kFraction];
      return own.leading_one + own.last_place * (term & kFractions);
    };
    if (sizeof(Word) > 2 || count_ < kTermsForATable) {
      add_terms(sums, value_of);
    } else {
      std::vector<Sum> values(1 << 16);
      for (size_t term = 0; term < values.size(); ++term) values[term] = value_of(term);
      add_terms(sums, [table = values.data()](Word term) { return table[term]; });
    }
    add_digits(sums, lowest - kBias - kFraction + 149 + kLowestBit);
  }

  template <typename Sum, typename Value>
  void add_terms(Sum* sums, const Value& value_of) const {
    std::fill_n(sums, bins_, 0);
    const Word* term = terms_;
    for (const int *key = keys_, *end = key + count_; key != end; ++key, ++term) {
      if (*key >= 0 && *term != kMinusZero) sums[*key] = (sums[*key] + value_of(*term)) | 1;
    }
  }

  // `place` is that of the sums' unit, in the digits.
  template <typename Sum>
  void add_digits(const Sum* sums, int place) const {
    constexpr int kDigit = (1 << kDigitBits) - 1;
    const int first = place / kDigitBits, low_bits = kDigitBits - place % kDigitBits;
    for (int bin = 0; bin < bins_; ++bin) {
      if (sums[bin] == 0) continue;
      at<int>(rows_[kFlags])[bin] |= kHasTerms;
      Sum rest = sums[bin] >> 1;
      at<int>(rows_[first])[bin] += static_cast<int>(rest & ((1 << low_bits) - 1))
                                    << (kDigitBits - low_bits);
      rest >>= low_bits;
      int row = first + 1;
      for (; row + 1 < kFlags && (rest > kDigit || rest < -kDigit); ++row, rest >>= kDigitBits)
        at<int>(rows_[row])[bin] += static_cast<int>(rest & kDigit);
      at<int>(rows_[row])[bin] += static_cast<int>(rest);
    }
  }

  const int* keys_;
  const Word* terms_;
  const int64_t* rows_;
  int count_, bins_;
};

}  // namespace

int sum_bins(int64_t keys, int64_t terms, const int64_t* rows, int64_t scratch, int count, int bins,
             int fraction_bits) {
  const int* bin_of = at<int>(keys);
  if (fraction_bits == 7) {
    FloatSums<uint16_t, 7>(bin_of, at<uint16_t>(terms), rows, count, bins).add_all(scratch);
  } else if (fraction_bits == 10) {
    FloatSums<uint16_t, 10>(bin_of, at<uint16_t>(terms), rows, count, bins).add_all(scratch);
  } else if (fraction_bits == 23) {
    FloatSums<uint32_t, 23>(bin_of, at<uint32_t>(terms), rows, count, bins).add_all(scratch);
  } else {
    auto* sums = at<uint32_t>(rows[0]);
    std::fill_n(sums, bins, 0);
    for (int e = 0; e < count; ++e) {
      if (bin_of[e] >= 0) sums[bin_of[e]] += at<uint32_t>(terms)[e];
    }
  }
  return 0;
}

}  // namespace heddle::codegen
