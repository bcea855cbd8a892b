// The two ways to sort.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// A Sort, and the streamed stage that it reads.
struct SortJob {
  SortJob(Variant& variant, const Stage& sort, int arch);

  Expr address(Sort::Result result) const;
  /// Of the words that an entry carries.
  size_t words() const { return entries.results.size() - 1; }

  Variant& variant;
  const Stage &sort, &entries;
  int arch;
  Expr count, key_count, are_few, has_starts;
  Expr spare;  // as large as the sorted entries
};

Kernel sort_few(const SortJob& job);
std::vector<Kernel> radix_sort(const SortJob& job);

}  // namespace heddle::lower
