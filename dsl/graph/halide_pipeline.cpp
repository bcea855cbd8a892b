#include <heddle/halide_pipeline.h>

#include <algorithm>

#include "dsl/graph/reads.h"

namespace heddle {

using namespace graph;

Tensor from_halide(const std::string& name, const Halide::Func& output, const Shape& shape,
                   const std::vector<Feed>& feeds) {
  if (!output.defined() || output.outputs() != 1) {
    refuse(name, ": the Func must be defined, with one value and no Tuple");
  }
  if (output.dimensions() != static_cast<int>(shape.size())) {
    refuse(name, ": the Func has ", output.dimensions(), " dimensions, but the shape has ",
           shape.size());
  }
  const auto node = start_node(make_output(name, shape, {}), shape);
  node->outputs[0].type = output.type();
  HandWritten written{output, {}};
  std::map<std::string, std::optional<Tensor>> tensors;
  for (const Feed& feed : feeds) tensors.emplace(feed.image.name(), feed.tensor);
  for (const Tensor& input : placeholders_in(output)) tensors.emplace(id_of(input), input);
  for (const Halide::Argument& image :
       rethrowing_halide_errors(name, [&] { return Halide::Pipeline(output).infer_arguments(); })) {
    if (!image.is_buffer()) continue;
    const std::optional<Tensor>& tensor = tensors[image.name];
    if (!tensor)
      refuse(name, " reads the ImageParam ", image.name, ", but no feed gives it a tensor");
    if (tensor->type() != image.type || tensor->rank() != image.dimensions) {
      refuse(name, ": the ImageParam ", image.name, " is ", type_name(image.type), " of rank ",
             int{image.dimensions}, ", but ", tensor->name(), " is ", type_name(tensor->type()),
             " of rank ", tensor->rank());
    }
    written.images.push_back(image.name);
    node->reads.push_back(*tensor);
  }
  node->payload = written;
  return tensor_of(node);
}

}  // namespace heddle
