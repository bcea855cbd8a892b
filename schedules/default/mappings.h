// The mappings from which the default schedule, and so each library operator, is put together.
// They use public directives only.
#pragma once

#include <heddle/scan.h>
#include <heddle/schedule.h>

#include "schedules/default/size_class.h"

namespace heddle::schedules {

/// Tensors that a kernel reads once, in order, and so gains from prefetching.
using Streams = std::vector<Tensor>;

/// Prefetches the streams at `loop`, each of whose iterations reads `elements` of each.
void prefetch_streams(Schedule& s, const Loop& loop, const Streams& streams, int64_t elements);

/// The least power of two of threads, up to `most`, that covers the elements with a vector each.
int threads_for(std::optional<int64_t> elements, int lanes, int most);

/// The most lanes, up to these, at which every row of this length starts a vector.
int lanes_dividing(std::optional<int64_t> length, int lanes);

/// For pad and other elementwise stages: one flat loop of aligned vectors, whatever the row length.
/// Unless a knob says otherwise, a thread takes so many `vectors`.
void map_flat(Schedule& s, const Tensor& y, int lanes, const Streams& streams, int vectors = 2);

/// Puts a loop over slices of the columns outermost, if the rows are long enough for that.
bool slice_long_rows(Schedule& s, const Tensor& y, int lanes);

/// Gives each thread a strip of neighbouring vectors, which share loads and arithmetic.
struct Strip {
  int axis = 0, lanes = 1, length = 4;
};
void map_strips(Schedule& s, const Tensor& y, const Strip& wanted);

/// Gives each thread a vector from each half of a row, where those share loads.
void map_halves(Schedule& s, const Tensor& y, int lanes);

/// For rows that are not whole vectors: a flat loop over each plane of the two innermost axes.
void map_planes(Schedule& s, const Tensor& y, int lanes);

/// For long rows of odd length: aligned vectors that each lie in one row.
void map_parts_of_rows(Schedule& s, const Tensor& y, int lanes, const Streams& streams);

/// Part of a warp, a block or a cluster to a row. `y` is a reduction, or a stage whose first
/// `row_axes` axes name a row; `reductions` are computed once a row inside it.
struct Rows {
  int row_axes = 0;
  std::vector<Tensor> reductions;
  std::vector<Expr> lengths;  // of the rows of those stages, each once
  int lanes = 1;
  Streams streams;
  bool may_align = true;  // each is one axis, and is read and stored in tensors that have such rows
  bool asks_alignment = true;     // else rows of unknown length have one class, odd or even
  bool reads_small_rows = false;  // such as weights, which lie otherwise in each unaligned row
  bool is_heavy = false;          // in arithmetic, which may then limit it
  bool stores_as_much = false;    // as it loads. Else it needs no prefetch to keep memory busy
  bool are_very_long = false;     // an earlier size class has taken all that could be held
  int values_in_state = 0;        // of the root, if it is a reduction
};
/// The most vectors of a row that stay in registers.
constexpr int kMostRowVectors = 32'768;
/// Returns its reason.
std::string map_rows(Schedule& s, const Tensor& y, const Rows& rows, SizeClass& sizes);

/// For a reduction whose neighbouring elements, not terms, are neighbours in memory.
struct Columns {
  int lanes = 1;
  bool has_short_run = false;  // its innermost loop takes a few terms that lie between those
  bool are_few = false;
  bool is_batch_invariant = false;
};
void map_columns(Schedule& s, const Tensor& y, const Columns& shape);

/// For a reduction down the columns that stores whole rows on its way, and needs `rows.reductions`
/// of each. Each block keeps the sums of its rows in registers.
void map_rows_with_column_sums(Schedule& s, const Tensor& y, const Rows& rows, SizeClass& widths);
/// The longest row of this class, if that mapping suits rows of this length.
std::optional<int64_t> longest_with_column_sums(const Expr& length, SizeClass& widths);

/// For a stage that loops over segments: a vector of one row to a thread.
struct Folds {
  int lanes = 1, bytes_in_flight = 128;
  bool may_be_idle = false;    // the data decides which rows it stores
  bool shares_pieces = false;  // the threads of a block help with its long segments
};
void map_folds(Schedule& s, const Tensor& y, const Folds& folds);

/// The stages inside a placement whose axes are rows and columns.
struct RowUpdate {
  int lanes = 1;
  std::vector<Tensor> shared;      // rows that are dear to compute, and that several stages read
  std::vector<Tensor> reductions;  // along a row
  std::vector<Tensor> broadcasts;  // a value for each row
  std::vector<Tensor> inlined;
  Expr sharing;  // when the threads of a block help with its long segments, if ever
};
/// Part of a warp, a warp or a block to a row.
void map_row_update(Schedule& s, const Tensor& y, const RowUpdate& update, SizeClass& sizes);

/// Nothing is prefetched: L2 is what these wait for, and is better spent on their target.
void map_atomic_adds(Schedule& s, const Tensor& y, int lanes);

/// A stage that computes a scan along its `axes`.
struct ScanShape {
  std::vector<int> axes;
  int lanes = 1;
  bool across_blocks = false;  // there are too few scans to give each one block
  Streams streams;
  bool compacts = false;            // it stores at the scan's results
  bool gathers = false;             // it loads at them, or at other places that come from the data
  std::optional<int> longest = {};  // if that is all that is known of its length
  bool is_small = false;            // across blocks that all run at once
  bool are_many = false;            // a small block to each fills the GPU
};
/// For terms that are neighbours in memory, and for scans that are.
void map_scan_rows(Schedule& s, const Tensor& y, const ScanShape& scan);
void map_scan_columns(Schedule& s, const Tensor& y, const ScanShape& scan);
/// Each thread walks along the axis with a vector of scans.
void map_scan_walks(Schedule& s, const Tensor& y, const ScanShape& scan);
/// The two stages before a scan across blocks.
void map_tile_rows(Schedule& s, const Tensor& totals, int lanes);
void map_scan_of_tiles(Schedule& s, const Tensor& prefix);
/// The same two for one launch with the scan, whose blocks have so many threads. Gives the tiles of
/// a block of `totals`, and how many of those blocks are to run ahead.
std::pair<int, int> map_one_pass(Schedule& s, const Tensor& totals, const Tensor& prefix, int lanes,
                                 int threads);

}  // namespace heddle::schedules
