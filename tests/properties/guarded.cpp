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
  block = Array(tensor.type(), {span + 2 * kGuard + 8});
  std::memset(block.data(), kPoison, bytes_of(block));
  view = block.view(shape, strides, first);
}

void Guarded::fill(const Exact& values) const {
  for (int64_t at = 0; at < view.count(); ++at) {
    const Number& value = values.values[at];
    if (view.type() == i64) {
      *static_cast<int64_t*>(view.address(at)) = value.integer();
    } else if (view.type().bits() <= 8) {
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

std::string Guarded::bytes(bool has_elements) const {
  const char* const first = static_cast<const char*>(block.data());
  const int size = view.type().bytes();
  std::string all(first, bytes_of(block));
  for (int64_t at = 0; !has_elements && at < view.count(); ++at)
    all.replace(static_cast<const char*>(view.address(at)) - first, size, size, kPoison);
  return all;
}

std::string Guarded::code() const {
  const int64_t offset =
      (static_cast<char*>(view.data()) - static_cast<char*>(block.data())) / view.type().bytes();
  return cat("Array(", spelling(view.type()), ", {", block.count() - 2 * kGuard, "}).view({",
             join(view.shape(), ", "), "}, {", join(view.strides(), ", "), "}, ", offset - kGuard,
             ")");
}

void call_on_gpu(const Module& module, const std::vector<Guarded>& tensors,
                 const std::vector<Value>& scalars) {
  const std::string bytes = module.bundle();
  const Bundle bundle(bytes.data(), bytes.size());
  std::vector<Allocation> blocks;
  const auto to_gpu = [&](const Array& block) {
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

  for (size_t i = 0; i < blocks.size(); ++i) {
    const Array& block = i < tensors.size() ? tensors[i].block : workspace;
    check(heddle_copy(0, block.data(), blocks[i].get(), bytes_of(block)));
  }
  bundle.check_status(*status.get<heddle_status>());
  for (int64_t at = 0; at < kGuard; ++at) {
    if (workspace.get(at) != 0xFF || workspace.get(workspace.count() - 1 - at) != 0xFF)
      throw Error(HEDDLE_ERROR_INTERNAL, "a kernel wrote outside the workspace");
  }
}

}  // namespace heddle::test::pipelines
