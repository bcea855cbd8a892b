// Pipelines that are written and scheduled in Halide itself.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// The tensor that an ImageParam stands for.
struct Feed {
  Halide::ImageParam image;
  Tensor tensor;
};

/// The values of `output` over `shape`, computed by its own schedule: gpu_blocks, gpu_threads,
/// gpu_lanes and the rest. Halide's dimensions run the other way, so its first is the last axis.
/// The pipeline may read placeholders through their func(), and its own ImageParams through
/// `feeds`. A Param is the Scalar argument of the same name.
Tensor from_halide(const std::string& name, const Halide::Func& output, const Shape& shape,
                   const std::vector<Feed>& feeds = {});

}  // namespace heddle
