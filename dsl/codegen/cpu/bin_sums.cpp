// Terms of most data span so few exponents that one integer holds a bin's exact sum. It is then
// cut into the digits of dsl/ops/composites/exact_sum.h. Wider data takes a pass for each window of
// exponents.
#include <algorithm>
#include <array>
#include <vector>

#include "dsl/codegen/cpu/externs.h"
#include "dsl/execute/thread_pool.h"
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
  FloatSums(const int* keys, const Word* terms, const int64_t* rows, int count, int bins,
            int threads)
      : keys_(keys), terms_(terms), rows_(rows), count_(count), bins_(bins), threads_(threads) {}

  void add_all(int64_t scratch) const {
    in_parts(bins_, [&](int, int begin, int end) {
      for (int row = 0; row < kBinSumRows; ++row)
        std::fill(at<int>(rows_[row]) + begin, at<int>(rows_[row]) + end, 0);
    });
    const auto [least, most] = range_of_magnitudes();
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

  // Gives each thread its number, and an equal run of `count` items.
  template <typename Body>
  void in_parts(int count, const Body& body) const {
    const auto bound = [&](int64_t part) { return static_cast<int>(count * part / threads_); };
    const auto task = [&](int64_t part) { body(part, bound(part), bound(part + 1)); };
    execute::run_tasks(threads_, task, 1);
  }

  // The least is less by 1, so zeros wrap around and do not count as it.
  std::pair<Word, Word> range_of_magnitudes() const {
    using Signed = std::make_signed_t<Word>;  // SSE2 has no unsigned minimum
    std::vector<Signed> leasts(threads_), mosts(threads_);
    in_parts(count_, [&](int part, int begin, int end) {
      Signed least = kMagnitude, most = 0;
      for (int e = begin; e < end; ++e) {
        least = std::min(least, static_cast<Signed>((terms_[e] - 1) & kMagnitude));
        most = std::max(most, static_cast<Signed>(terms_[e] & kMagnitude));
      }
      leasts[part] = least;
      mosts[part] = most;
    });
    return {*std::min_element(leasts.begin(), leasts.end()),
            *std::max_element(mosts.begin(), mosts.end())};
  }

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
    in_parts(bins_, [&](int, int begin, int end) {
      add_digits(sums, begin, end, lowest - kBias - kFraction + 149 + kLowestBit);
    });
  }

  template <typename Sum, typename Value>
  void add_terms(Sum* all_sums, const Value& value_of) const {
    in_parts(count_, [&](int64_t part, int begin, int end) {
      Sum* const sums = all_sums + part * bins_;
      std::fill_n(sums, bins_, 0);
      const Word* term = terms_ + begin;
      for (const int *key = keys_ + begin, *last = keys_ + end; key != last; ++key, ++term) {
        if (*key >= 0 && *term != kMinusZero) sums[*key] = (sums[*key] + value_of(*term)) | 1;
      }
    });
  }

  // `place` is that of the sums' unit, in the digits.
  template <typename Sum>
  void add_digits(const Sum* sums, int begin, int end, int place) const {
    constexpr int kDigit = (1 << kDigitBits) - 1;
    const int first = place / kDigitBits, low_bits = kDigitBits - place % kDigitBits;
    for (int bin = begin; bin < end; ++bin) {
      Sum rest = 0, marks = 0;
      for (int64_t part = 0; part < threads_; ++part) {
        rest += sums[part * bins_ + bin] >> 1;
        marks |= sums[part * bins_ + bin];
      }
      if (marks == 0) continue;
      at<int>(rows_[kFlags])[bin] |= kHasTerms;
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
  int count_, bins_, threads_;
};

}  // namespace

int sum_bins(int64_t keys, int64_t terms, const int64_t* rows, int64_t scratch, int count, int bins,
             int fraction_bits, int most_threads) {
  const int threads = most_threads > 1 ? std::min(most_threads, execute::thread_count()) : 1;
  const int* bin_of = at<int>(keys);
  if (fraction_bits == 7) {
    FloatSums<uint16_t, 7>(bin_of, at<uint16_t>(terms), rows, count, bins, threads)
        .add_all(scratch);
  } else if (fraction_bits == 10) {
    FloatSums<uint16_t, 10>(bin_of, at<uint16_t>(terms), rows, count, bins, threads)
        .add_all(scratch);
  } else if (fraction_bits == 23) {
    FloatSums<uint32_t, 23>(bin_of, at<uint32_t>(terms), rows, count, bins, threads)
        .add_all(scratch);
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
