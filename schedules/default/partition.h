// Which stages share a kernel. They do where that saves a pass over memory and repeats no work that
// needs one.
#pragma once

#include <heddle/schedule.h>

#include "schedules/default/size_class.h"
#include "schedules/default/stage_reads.h"

namespace heddle::schedules {

class Partition : StageReads {
 public:
  Partition(Schedule& schedule, SizeClass& sizes);

  /// Reductions of the same terms take one pass.
  void merge_siblings();
  /// A sum down the columns takes in the outputs of the same rows.
  void join_column_sums(SizeClass& widths);
  /// An output joins the kernel of another that reads the same tensors or needs the same sums.
  void join_outputs();
  /// Small calls are bound by their launches, so outputs that differ only in one constant size, as
  /// q and k do in their heads, share a kernel too.
  void join_alike();

  /// The reductions that only the kernel of `y` needs, each of them once for a row. The axes that
  /// name a row are the first of `y`, or else `row_axes` of its domain.
  std::vector<Tensor> row_reductions_of(const Tensor& y,
                                        const std::vector<int>& row_axes = {}) const;

 private:
  std::vector<Tensor> open_roots() const;
  std::vector<Tensor> open_outputs() const;
  bool is_plain(const Tensor& tensor) const;
  bool is_row_reduction(const stages::Stage& stage) const;
  std::set<std::string> passes_of(const Tensor& tensor) const;
  bool share_a_pass(const Tensor& a, const Tensor& b) const;
  bool is_read_in_rows(const Tensor& tensor, const Tensor& by) const;
  std::optional<std::vector<int>> axes_in(const Tensor& host, const Tensor& guest) const;
  std::optional<std::vector<int>> gains_in(const Tensor& host, const Tensor& guest) const;
  std::optional<std::vector<int>> terms_in(const Tensor& sums, const Tensor& rows) const;

  Schedule& s_;
  const stages::StageGraph& graph_;
  SizeClass& sizes_;
};

}  // namespace heddle::schedules
