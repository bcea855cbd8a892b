#include <algorithm>

#include "dsl/ir/host_values.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {
namespace {

// Gives each block a part of one row or plane, whose `run` is split into vectors already.
Loop map_parts(Stage stage, const Loop& outer, const Split& run, int threads, int vectors) {
  const auto [tiles, thread] = stage.split(run.outer, threads);
  const auto [part, step] = stage.split(tiles, vectors);
  const Loop block = stage.fuse({outer, part});
  stage.bind(block, block_x).unroll(step).bind(thread, thread_x).vectorize(run.inner);
  return block;
}

}  // namespace

int threads_for(std::optional<int64_t> elements, int lanes, int most) {
  int threads = elements ? 1 : most;
  while (threads < most && int64_t{threads} * lanes < elements) threads *= 2;
  return threads;
}

int lanes_dividing(std::optional<int64_t> length, int lanes) {
  while (length.value_or(0) % lanes != 0) lanes /= 2;
  return lanes;
}

void prefetch_streams(Schedule& s, const Loop& loop, const Streams& streams, int64_t elements) {
  // Far enough to cover DRAM's latency, and near enough to stay in L2.
  const int64_t ahead = int64_t{1024} * s.knob("prefetch_kb", {4096, 0, 1024, 2048, 8192});
  int64_t bytes = 0;
  for (const Tensor& stream : streams) bytes += elements * stream.type().bytes();
  if (bytes == 0 || ahead < bytes) return;
  for (const Tensor& stream : streams)
    s[loop.stage].prefetch(stream, loop, static_cast<int>(ahead / bytes));
}

void map_flat(Schedule& s, const Tensor& y, int lanes, const Streams& streams, int vectors) {
  const int threads = s.knob("threads", {256, 32, 64, 128, 512, 1024});
  vectors = s.knob("vectors", {vectors, vectors == 1 ? 2 : 1, 4, 8});
  lanes = std::max(lanes * s.knob("vector_bytes", {16, 8, 4}) / 16, 1);
  Stage stage = s[y];
  if (stage.loops().empty()) return;
  const auto [rest, vector] = stage.split(stage.fuse_all(), lanes);
  const auto [tiles, thread] = stage.split(rest, threads);
  const auto [block, step] = stage.split(tiles, vectors);
  stage.bind(block, block_x).unroll(step).bind(thread, thread_x).vectorize(vector);
  prefetch_streams(s, block, streams, int64_t{vectors} * threads * lanes);
}

bool slice_long_rows(Schedule& s, const Tensor& y, int lanes) {
  const int columns = 32 * lanes;
  Stage stage = s[y];
  std::vector<Loop> order = stage.loops();
  if (order.size() < 2) return false;
  const int64_t length = known_value(stage.extent(order.back())).value_or(0);
  if (length < 4 * columns || length % columns != 0) return false;
  const auto [slice, column] = stage.split(order.back(), columns);
  order.back() = column;
  order.insert(order.begin(), slice);
  stage.reorder(order);
  return true;
}

void map_planes(Schedule& s, const Tensor& y, int lanes) {
  const int threads = s.knob("threads", {64, 32, 128, 256, 512, 1024});
  const int vectors = s.knob("vectors", {8, 1, 2, 4});
  Stage stage = s[y];
  const std::vector<Loop> all = stage.loops();
  const Loop planes = stage.fuse({all.begin(), all.end() - 2});
  const Split plane = stage.split(stage.fuse({all.end() - 2, all.end()}), lanes);
  map_parts(stage, planes, plane, threads, vectors);
}

void map_parts_of_rows(Schedule& s, const Tensor& y, int lanes, const Streams& streams) {
  const int threads = s.knob("threads", {64, 32, 128, 256, 512, 1024});
  const int vectors = s.knob("vectors", {4, 1, 2, 8});
  Stage stage = s[y];
  const std::vector<Loop> all = stage.loops();
  const Loop rows = stage.fuse({all.begin(), all.end() - 1});
  const Split row = stage.split(all.back(), lanes, Tail::align);
  const Loop block = map_parts(stage, rows, row, threads, vectors);
  prefetch_streams(s, block, streams, int64_t{vectors} * threads * lanes);
}

void map_halves(Schedule& s, const Tensor& y, int lanes) {
  const int threads = s.knob("threads", {128, 32, 64, 256, 512, 1024});
  Stage stage = s[y];
  std::vector<Loop> order = stage.loops();
  const auto [half, column] = stage.split(order.back(), ir::folded(stage.extent(order.back()) / 2));
  const auto [vectors, vector] = stage.split(column, lanes);
  order.back() = vectors;
  const std::vector<Loop> outer = order;
  order.insert(order.end(), {half, vector});
  stage.reorder(order);
  const auto [block, thread] = stage.split(stage.fuse(outer), threads);
  stage.bind(block, block_x).bind(thread, thread_x).unroll(half).vectorize(vector);
}

void map_strips(Schedule& s, const Tensor& y, const Strip& wanted) {
  const int threads = s.knob("threads", {128, 32, 64, 256, 512, 1024});
  const int length = s.knob("vectors", {wanted.length, 1, 2, wanted.length == 4 ? 8 : 4});
  const int lanes = std::max(wanted.lanes * s.knob("vector_bytes", {16, 8, 4}) / 16, 1);
  Stage stage = s[y];
  std::vector<Loop> loops = stage.loops();
  const Loop along = stage.axis(wanted.axis);
  const auto [strip, step] = stage.split(along, length);
  const auto [column, vector] = stage.split(loops.back(), lanes);
  *std::find_if(loops.begin(), loops.end(), [&](const Loop& l) { return l.id == along.id; }) =
      strip;
  loops.back() = column;
  std::vector<Loop> order = loops;
  order.insert(order.end(), {step, vector});
  stage.reorder(order);
  const auto [block, thread] = stage.split(stage.fuse(loops), threads);
  stage.bind(block, block_x).bind(thread, thread_x).unroll(step).vectorize(vector);
}

}  // namespace heddle::schedules
