// Which records are of an operator, and whether they still hold for the code of today.
#pragma once

#include "schedules/tuner/keys.h"

namespace heddle::tuner {

enum class Standing {
  exact,     // its knobs give the very code that was measured, so its time counts too
  holds,     // another build of Heddle wrote it, and its knobs still mean the same
  outdated,  // its knobs are only a start for the next search
};

/// The records of one search, beside an operator on the placeholders of that search.
class Review {
 public:
  /// Nothing if the search was of another operator, or of other options.
  static std::optional<Review> of(const Tunable& op, const std::vector<Tensor>& placeholders,
                                  std::vector<Record> search);

  const std::vector<Record>& records() const { return records_; }
  /// As `ranked` gives them.
  const std::vector<Record>& order() const { return order_; }

  Standing standing(const Record& record) const;
  /// Whether the schedule that its knobs give today is among these records.
  bool has_measured_again(const Record& record) const;

 private:
  Review(Definition definition, std::vector<Record> search);

  std::optional<Probe> probe(const Record& record) const;
  bool has_same_nests(const Record& record, const Probe& today) const;

  Definition definition_;
  std::vector<Record> records_, order_;
  bool trusts_knobs_ = false;  // of the records that do not say which nests they measured
};

/// By how many factors of e the constant sizes of `wanted` differ from a record's, all together.
double distance(const std::vector<Record::Input>& wanted, const Record& record);

/// The searches with this operator's key and shapes near those `wanted`, the nearest first. Each
/// has a winner.
std::vector<Review> searches_near(const Tunable& op, const std::vector<Tensor>& placeholders,
                                  const std::vector<Record::Input>& wanted, int arch,
                                  const Records& records);

/// Such as "x=f32[8] on A GPU (threads=64, 10 us)".
std::string text_of(const Record& record);
/// Prints to standard error, once for each record in a process.
void warn_of_outdated(const Record& record);

}  // namespace heddle::tuner
