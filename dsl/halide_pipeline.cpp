#include <heddle/halide_pipeline.h>

#include <algorithm>

#include "dsl/lower/definitions.h"

namespace heddle {

Tensor from_halide(const std::string& name, const Halide::Func& output, const Shape& shape,
                   const std::vector<Feed>& feeds) {
  if (!output.defined() || output.outputs() != 1) {
    refuse(name, ": the Func must be defined, with one value and no Tuple");
  }
  if (output.dimensions() != static_cast<int>(shape.size())) {
    refuse(name, ": the Func has ", output.dimensions(), " dimensions, but the shape has ",
           shape.size());
  }
  auto node = start_node(TensorNode::Kind::hand_written, name, shape, shape, {});
  node->type = output.type();
  node->pipeline = output;
  for (const auto& image :
       rethrowing_halide_errors(name, [&] { return lower::images_in(output); })) {
    const auto feed = std::find_if(feeds.begin(), feeds.end(),
                                   [&](const Feed& f) { return f.image.name() == image.name(); });
    const std::optional<Tensor> tensor =
        feed != feeds.end() ? feed->tensor : find_tensor(image.name());
    if (!tensor)
      refuse(name, " reads the ImageParam ", image.name(), ", but no feed gives it a tensor");
    if (tensor->type() != image.type() || tensor->rank() != image.dimensions()) {
      refuse(name, ": the ImageParam ", image.name(), " is ", type_name(image.type()), " of rank ",
             image.dimensions(), ", but ", tensor->name(), " is ", type_name(tensor->type()),
             " of rank ", tensor->rank());
    }
    node->images.push_back(image.name());
    node->reads.push_back(*tensor);
  }
  return finish_node(std::move(node));
}

}  // namespace heddle
