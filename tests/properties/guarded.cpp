#include "tests/properties/guarded.h"

#include <heddle/bundle.h>

#include <cstring>

#include "tests/properties/listing.h"

namespace heddle::test::pipelines {
namespace {

constexpr int64_t kGuard = 256;
constexpr char kPoison = 0x5B;

size_t bytes_of(const Array& block) {
  return block.count() * block.type().bytes();
}

Array poisoned_block(Type type, int64_t span) {
  Array block(type, {span + 2 * kGuard + 8});
  std::memset(block.data(), kPoison, bytes_of(block));
  return block;
}

int64_t distance(const Array& from, const Array& to) {
  return (static_cast<char*>(to.data()) - static_cast<char*>(from.data())) / to.type().bytes();
}

std::string view_code(const Array& view, int64_t offset) {
  return cat(".view({", join(view.shape(), ", "), "}, {", join(view.strides(), ", "), "}, ", offset,
             ")");
}

// A row-major tensor as rows of its last few axes.
struct PackedRows {
  PackedRows(Sizes sizes, int axes)
      : shape(std::move(sizes)), first(shape.size() - std::min<size_t>(axes, shape.size())) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      (axis < first ? count : length) *= std::max<int64_t>(shape[axis], 1);
  }

  Sizes strides(int64_t pitch) const {
    Sizes all(shape.size());
    int64_t step = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (axis + 1 == first) step = pitch;
      all[axis] = step;
      step *= std::max<int64_t>(shape[axis], 1);
    }
    return all;
  }

  Sizes shape;
  size_t first;
  int64_t count = 1, length = 1;
};

}  // namespace

Guarded::Guarded(const Tensor& tensor, const Sizes& shape, Strides kind, Dice& dice)
    : block(u8, {}), view(block) {
  const auto strays = [&](int one_in) { return kind == Strides::stray && dice.one_in(one_in); };
  const bool is_reversed = kind == Strides::backwards && dice.all_but_one_in(4);
  const Layout layout = strays(3) ? dice.permutation(shape.size()) : tensor.layout();
  Sizes strides(shape.size());
  int64_t span = 1, first = kGuard + (strays(2) ? dice.between(1, 7) : 0);
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    const int64_t step = span + (strays(4) ? dice.between(1, 3) : 0);
    const bool runs_backwards = (strays(4) || is_reversed) && shape[*axis] > 0;
    strides[*axis] = runs_backwards ? -step : step;
    if (runs_backwards) first += step * (shape[*axis] - 1);
    span = step * std::max<int64_t>(shape[*axis], 1);
  }
  block = poisoned_block(tensor.type(), span);
  view = block.view(shape, strides, first);
}

void Guarded::interleave(Guarded& other, Dice& dice) {
  constexpr int64_t kMostElements = 1 << 20;
  const int axes = dice.pick<int>({1, 1, 2, 0});
  const PackedRows own(view.shape(), axes), others(other.view.shape(), axes);
  const int64_t pitch = own.length + others.length,
                span = pitch * std::max(own.count, others.count);
  if (span > kMostElements) return;
  block = other.block = poisoned_block(view.type(), span);
  view = block.view(own.shape, own.strides(pitch), kGuard);
  other.view = block.view(others.shape, others.strides(pitch), kGuard + own.length);
}

void Guarded::fill(const Exact& values) const {
  for (int64_t at = 0; at < view.count(); ++at) {
    const Number& value = values.values[at];
    if (view.type() == i64) {
      *static_cast<int64_t*>(view.address(at)) = value.integer();
    } else if (view.type().is_bool()) {
      *static_cast<uint8_t*>(view.address(at)) = value.integer() == 0 ? 0 : at * 37 % 255 + 1;
    } else {
      view.set(at, static_cast<double>(value.only()));
    }
  }
}

void Guarded::share_repeats(const Exact& values) {
  Sizes strides = view.strides();
  for (int axis = 0; axis < static_cast<int>(strides.size()); ++axis) {
    bool repeats = true;
    values.for_each(
        [&](const Sizes& i) { repeats &= values[i].admits(values[with(i, axis, 0)].only()); });
    if (repeats) strides[axis] = 0;
  }
  view = view.view(view.shape(), strides);
}

Real Guarded::get(int64_t position) const {
  if (view.type() == i64) return *static_cast<const int64_t*>(view.address(position));
  return view.get(position);
}

std::string Guarded::bytes(const std::vector<Guarded>& written) const {
  const char* const first = static_cast<const char*>(block.data());
  const int size = view.type().bytes();
  std::string all(first, bytes_of(block));
  for (const Guarded& each : written) {
    for (int64_t at = 0; shares_block(each) && at < each.view.count(); ++at)
      all.replace(static_cast<const char*>(each.view.address(at)) - first, size, size, kPoison);
  }
  return all;
}

std::string Guarded::code() const {
  return cat("Array(", spelling(view.type()), ", {", block.count() - 2 * kGuard, "})",
             view_code(view, distance(block, view) - kGuard));
}

std::string Guarded::code(const Guarded& other, const std::string& name) const {
  return name + view_code(view, distance(other.view, view));
}

void call_on_gpu(const Module& module, const std::vector<Guarded>& tensors,
                 const std::vector<Value>& scalars) {
  const std::string bytes = module.bundle();
  const Bundle bundle(bytes.data(), bytes.size());
  std::vector<Array> originals;
  std::vector<Allocation> blocks;
  const auto to_gpu = [&](const Array& block) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (originals[i].data() == block.data()) return blocks[i].get<char>();
    }
    originals.push_back(block);
    char* copy = blocks.emplace_back(bytes_of(block)).get<char>();
    check(heddle_copy(0, copy, block.data(), bytes_of(block)));
    return copy;
  };
  std::vector<DLTensor> views;
  for (const auto& [block, view] : tensors) {
    DLTensor& moved = views.emplace_back(view.dl_tensor());
    moved.device = {kDLCUDA, 0};
    moved.data =
        to_gpu(block) + (static_cast<char*>(view.data()) - static_cast<char*>(block.data()));
  }
  std::vector<Bundle::Arg> args(views.begin(), views.end());
  for (const Value& scalar : scalars)
    args.push_back(scalar.integer ? Bundle::Arg(*scalar.integer) : Bundle::Arg(scalar.real));
  size_t size = 0;
  check(heddle_workspace_size(bundle.get(), args.data(), args.size(), &size));
  const Array workspace(u8, {static_cast<int64_t>(size) + 2 * kGuard});
  std::memset(workspace.data(), 0xFF, bytes_of(workspace));
  const Allocation status(sizeof(heddle_status), {kDLCUDAHost, 0});
  check(heddle_call(bundle.get(), args.data(), args.size(), to_gpu(workspace) + kGuard, size,
                    status.get<heddle_status>(), nullptr));

  for (size_t i = 0; i < blocks.size(); ++i)
    check(heddle_copy(0, originals[i].data(), blocks[i].get(), bytes_of(originals[i])));
  bundle.check_status(*status.get<heddle_status>());
  for (int64_t at = 0; at < kGuard; ++at) {
    if (workspace.get(at) != 0xFF || workspace.get(workspace.count() - 1 - at) != 0xFF)
      throw Error(HEDDLE_ERROR_INTERNAL, "a kernel wrote outside the workspace");
  }
}

}  // namespace heddle::test::pipelines
