// Where data lies along one axis and is wanted along another, it turns in tiles of shared memory.
#pragma once

#include <heddle/schedule.h>

#include "schedules/default/stage_reads.h"

namespace heddle::schedules {

class Turns : StageReads {
 public:
  explicit Turns(Schedule& schedule);

  /// Rows that folds gather from all over a tensor get a copy of it in which each row is dense.
  void copy_strided_rows();
  /// Maps `y` in tiles if it needs a turn, and then returns the reason. Unless it `may_fuse`, it
  /// changes no other stage.
  std::optional<std::string> map_in_tiles(const Tensor& y, bool may_fuse);

 private:
  // `y` is stored along its axis `along`, and `tile` is made along what is its axis `across`.
  struct Turn {
    Tensor tile;
    int across = 0, along = 0;
    int tile_across = 0, tile_along = 0;  // the same two, as the tile numbers them
  };

  std::optional<Turn> turn_of_read(const Tensor& y, const Access& read, int tile_across) const;
  std::optional<Turn> turn_of_folds(const Tensor& y);
  std::optional<int> axis_of_streams(const Tensor& y) const;
  void map_tiles(const Tensor& y, const Turn& turn, int bytes);

  Schedule& s_;
  const stages::StageGraph& graph_;
};

}  // namespace heddle::schedules
