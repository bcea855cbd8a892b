#include "runtime/call.h"

#include <algorithm>

#include "runtime/tensor_view.h"
#include "runtime/text.h"

namespace heddle::rt {
namespace {

constexpr int64_t kStatusBytes = sizeof(heddle_status);

std::string shape_text(const int64_t* shape, size_t rank) {
  return cat("[", join(std::vector<int64_t>(shape, shape + rank), ","), "]");
}

std::string device_text(int type) {
  if (type == kDLCPU) return "the CPU";
  if (type == kDLCUDA) return "a CUDA device";
  return cat("DLPack device type ", type);
}

bool fits(int64_t value, DLDataType dtype) {
  if (dtype.code == kDLBool) return value == 0 || value == 1;
  if (dtype.bits == 64) return true;
  const int64_t count = int64_t{1} << dtype.bits;
  return dtype.code == kDLUInt ? value >= 0 && value < count
                               : value >= -count / 2 && value < count / 2;
}

}  // namespace

template <typename... Parts>
void Call::refuse(size_t index, const Parts&... parts) const {
  fail(HEDDLE_ERROR_ARGUMENT, plan_.name, ": argument ", index, " (", plan_.parameters[index].name,
       ") ", parts...);
}

Call::Call(const Plan& plan, const heddle_arg* args, size_t count)
    : plan_(plan), args_(args), values_(plan, args) {
  const std::vector<Parameter>& parameters = plan.parameters;
  if (count != parameters.size() || (count > 0 && args == nullptr)) {
    fail(HEDDLE_ERROR_ARGUMENT, plan.name, " takes ", parameters.size(), " arguments (",
         join(parameters, ", ", [](const Parameter& p) { return p.name; }), "), but got ",
         args != nullptr ? count : 0);
  }
  for (size_t i = 0; i < count; ++i) {
    if (parameters[i].role == HEDDLE_SCALAR) {
      check_scalar(i);
    } else if (parameters[i].role != HEDDLE_OUTPUT) {
      check_type(i);
    }
  }
  const bool is_accepted = values_.decide(plan.linked.signature);
  for (size_t i = 0; i < count; ++i) {
    const std::vector<ValueId>& shape = parameters[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) shapes_[i][axis] = values_[shape[axis]];
    if (parameters[i].role == HEDDLE_INPUT || parameters[i].role == HEDDLE_IN_PLACE) check_shape(i);
  }
  if (!is_accepted) fail(HEDDLE_ERROR_ARGUMENT, values_.explain(plan.checks));
  workspace_bytes_ = static_cast<size_t>(std::max<int64_t>(values_[plan.workspace_bytes], 0));
}

const DLTensor* Call::tensor_at(size_t index) const {
  return args_[index].kind == HEDDLE_ARG_TENSOR ? args_[index].value.tensor : nullptr;
}

void Call::check_scalar(size_t index) const {
  const Parameter& parameter = plan_.parameters[index];
  const heddle_arg& arg = args_[index];
  const bool is_float = parameter.dtype.code == kDLFloat;
  if (arg.kind == HEDDLE_ARG_INT) {
    if (!is_float && !fits(arg.value.integer, parameter.dtype)) {
      refuse(index, "must fit ", parameter.type_text, ", but is ", arg.value.integer);
    }
  } else if (arg.kind == HEDDLE_ARG_FLOAT) {
    if (!is_float) refuse(index, "must be an integer, but is the float ", arg.value.real);
  } else if (parameter.read_by_host) {
    refuse(index, "decides a shape, so it must be given by value, not as a tensor");
  } else {
    const DLTensor* tensor = tensor_at(index);
    if (tensor == nullptr || !same_dtype(tensor->dtype, parameter.dtype) || tensor->ndim < 0 ||
        tensor->ndim > HEDDLE_MAX_RANK || (tensor->ndim > 0 && tensor->shape == nullptr) ||
        std::count(tensor->shape, tensor->shape + tensor->ndim, 1) != tensor->ndim) {
      refuse(index, "must be a number or a tensor of one ", parameter.type_text);
    }
  }
}

void Call::check_type(size_t index) const {
  const Parameter& parameter = plan_.parameters[index];
  const DLTensor* tensor = tensor_at(index);
  if (tensor == nullptr) refuse(index, "must be a tensor, ", parameter.type_text);
  if (!same_dtype(tensor->dtype, parameter.dtype)) {
    refuse(index, "must have dtype ", dtype_name(parameter.dtype), ", but has ",
           dtype_name(tensor->dtype));
  }
  if (tensor->ndim != static_cast<int>(parameter.shape.size())) {
    refuse(index, "must have rank ", parameter.shape.size(), " (", parameter.type_text,
           "), but has rank ", tensor->ndim);
  }
  if (tensor->ndim > 0 && tensor->shape == nullptr) refuse(index, "has no shape");
  for (int axis = 0; axis < tensor->ndim; ++axis) {
    if (tensor->shape[axis] < 0 || tensor->shape[axis] > kMaxExtent) {
      refuse(index, "has size ", tensor->shape[axis], " on axis ", axis, "; an axis holds 0 to ",
             kMaxExtent, " elements");
    }
  }
}

void Call::check_shape(size_t index) const {
  const DLTensor& tensor = *tensor_at(index);
  if (!std::equal(tensor.shape, tensor.shape + tensor.ndim, shapes_[index].begin())) {
    const std::string shape = shape_text(shapes_[index].data(), tensor.ndim);
    const std::string& declared = plan_.parameters[index].type_text;
    refuse(index, "must have shape ", shape,
           declared.find(shape) == std::string::npos ? cat(" (", declared, ")") : "", ", but has ",
           shape_text(tensor.shape, tensor.ndim));
  }
}

void Call::output_shape(size_t index, int64_t* shape, int64_t* strides) const {
  if (index >= plan_.parameters.size() || !plan_.parameters[index].is_written()) {
    fail(HEDDLE_ERROR_ARGUMENT, plan_.name, ": argument ", index, " is not an output");
  }
  const Parameter& parameter = plan_.parameters[index];
  if (shape != nullptr) std::copy_n(shapes_[index].begin(), parameter.shape.size(), shape);
  if (strides != nullptr) dense_strides(shapes_[index].data(), parameter.layout, strides);
}

void Call::check_placement(size_t index, DLDeviceType device_type) {
  const DLTensor& tensor = *tensor_at(index);
  const int given = tensor.device.device_type;
  if (given != device_type && (device_type != kDLCUDA || given != kDLCUDAManaged)) {
    refuse(index, "must be on ", device_text(device_type), ", but is on ", device_text(given));
  }
  if (given == kDLCUDAManaged) {
    // Every GPU reaches it. DLPack gives it the id 0, though some libraries name their device.
    if (tensor.device.device_id > 0) managed_device_id_ = tensor.device.device_id;
  } else if (device_id_ >= 0 && tensor.device.device_id != device_id_) {
    refuse(index, "is on device ", tensor.device.device_id, ", but earlier tensors are on device ",
           device_id_);
  } else {
    device_id_ = tensor.device.device_id;
  }
  if (values_.footprint(index).reach == 0) return;
  if (tensor.data == nullptr) refuse(index, "has a null data pointer");
  if ((address_of(tensor) & (tensor.dtype.bits / 8 - 1)) != 0) {
    refuse(index, "is not aligned to its ", tensor.dtype.bits / 8, "-byte elements");
  }
}

void Call::check_scratch(const Scratch& scratch) const {
  const size_t given = scratch.workspace != nullptr ? scratch.workspace_bytes : 0;
  if (given < workspace_bytes_) {
    fail(HEDDLE_ERROR_ARGUMENT, plan_.name, " needs a workspace of ", workspace_bytes_,
         " bytes, but got ", given);
  }
  if (workspace_bytes_ > 0 && reinterpret_cast<uintptr_t>(scratch.workspace) % 16 != 0) {
    fail(HEDDLE_ERROR_ARGUMENT, plan_.name, ": the workspace is not aligned to 16 bytes");
  }
  if (!plan_.faults.empty() && scratch.status == nullptr) {
    fail(HEDDLE_ERROR_ARGUMENT, plan_.name, " checks its data, so it needs a status block");
  }
}

void Call::check_overlaps(const Scratch& scratch) {
  const auto start = reinterpret_cast<intptr_t>(scratch.workspace);
  const ByteRange workspace{start, saturating_add(start, static_cast<int64_t>(workspace_bytes_))};
  const auto block = reinterpret_cast<intptr_t>(scratch.status);
  const ByteRange status{block, saturating_add(block, plan_.faults.empty() ? 0 : kStatusBytes)};
  if (status.overlaps(workspace))
    fail(HEDDLE_ERROR_ARGUMENT, plan_.name, ": the status block overlaps the workspace");
  const std::vector<Parameter>& parameters = plan_.parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (tensor_at(i) == nullptr) continue;
    const ByteRange bytes = values_.footprint(i).bytes();
    if (bytes.overlaps(workspace)) refuse(i, "overlaps the workspace");
    if (bytes.overlaps(status)) refuse(i, "overlaps the status block");
    if (!parameters[i].is_written()) continue;
    if (!values_.footprint(i).is_dense && may_overlap_itself(*tensor_at(i))) {
      refuse(i, "is written, but its strides give several elements one address");
    }
    for (size_t j = 0; j < parameters.size(); ++j) {
      if (j != i && tensor_at(j) != nullptr && bytes.overlaps(values_.footprint(j).bytes()) &&
          may_share_memory(*tensor_at(i), *tensor_at(j))) {
        refuse(i, "is written, but overlaps argument ", j, " (", parameters[j].name, ")");
      }
    }
  }
}

size_t Call::prepare(DLDeviceType device_type, const Scratch& scratch,
                     std::vector<std::string>* unmet) {
  for (size_t i = 0; i < plan_.parameters.size(); ++i) {
    if (plan_.parameters[i].role == HEDDLE_OUTPUT) {
      check_type(i);
      check_shape(i);
    }
    if (tensor_at(i) != nullptr) check_placement(i, device_type);
  }
  check_scratch(scratch);
  check_overlaps(scratch);
  workspace_ = scratch.workspace;

  values_.borrow(scratch);
  next_variant_ = 0;
  return take_next_variant(unmet);
}

size_t Call::take_next_variant(std::vector<std::string>* unmet) {
  while (next_variant_ < plan_.variants.size()) {
    variant_ = next_variant_++;
    if (values_.decide(plan_.linked.variants[variant_])) {
      values_.proceed();
      return variant_;
    }
    if (unmet != nullptr) unmet->push_back(values_.explain(plan_.variants[variant_].guards));
  }
  fail(HEDDLE_ERROR_ARGUMENT, plan_.name, " needs that ",
       values_.explain(plan_.variants.back().guards));
}

int64_t Call::shared_bytes() {
  int64_t most = 0;
  for (const Launch& launch : plan_.variants[variant_].launches) {
    if (values_[launch.blocks] > 0) most = std::max(most, values_[launch.shared_bytes]);
  }
  return most;
}

void Call::run(Executor& executor) {
  const Variant& variant = plan_.variants[variant_];
  if (const int64_t bytes = values_[variant.zeroed_bytes]; bytes > 0) {
    executor.zero(workspace_, std::min(static_cast<size_t>(bytes), workspace_bytes_));
  }
  std::array<void*, kMaxLaunchArguments> pointers;
  for (size_t index = 0; index < variant.launches.size(); ++index) {
    const Launch& launch = variant.launches[index];
    const int64_t blocks = values_[launch.blocks];
    if (blocks <= 0) continue;
    std::transform(launch.arguments.begin(), launch.arguments.end(), pointers.begin(),
                   [&](ValueId id) { return &values_[id]; });
    executor.launch({variant_, index, blocks, values_[launch.shared_bytes], pointers.data()});
  }
}

}  // namespace heddle::rt
