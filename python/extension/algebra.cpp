// Tensors and their algebra.
#include "python/extension/values.h"

namespace heddle::python {

using algebra::Element;

template <>
struct Convert<Tensor::Axes> {
  static Tensor::Axes from_python(PyObject* object) { return from<std::vector<int>>(object); }
};

template <>
struct Convert<Tensor::Sorted> {
  static Owned to_python(const Tensor::Sorted& sorted) {
    return pack(sorted.values, sorted.indices);
  }
};

void add_algebra(const Functions& f) {
  using Text = const std::string&;
  using Of = const Tensor&;
  using Operand = const Tensor::Operand&;
  f.add("name", &Tensor::name);
  f.add("type", &Tensor::type);
  f.add("layout", &Tensor::layout);
  f.add("shape", [](Of x) {
    std::vector<Element> sizes;
    for (const Expr& size : x.shape()) sizes.push_back({size, Element::of_number});
    return sizes;
  });
  f.add("is_same", [](Of a, Of b) { return a == b; });
  f.add("read", [](Of x, const Index& index) { return x(index); });
  f.add("read_or", [](Of x, const Index& index, const Element& otherwise) {
    return x.read_or(index, heddle::cast(x.type(), otherwise.value));
  });

  f.add("combined", [](Text name, Operand a, Operand b) {
    return detail::combined(algebra::binary_named(name), a, b);
  });
  f.add("mapped", [](Text name, Of x) { return detail::mapped(algebra::unary_named(name), x); });
  f.add("to", &Tensor::to);
  f.add("clamped", &Tensor::clamp);
  f.add("where", Tensor::where);
  f.add("rounded_stochastically", detail::rounded_stochastically);

  f.add("full", Tensor::full);
  f.add("arange", [](const Expr& start, const Expr& end, int step, Type type) {
    return Tensor::arange(start, end, step, type);
  });
  f.add("uniform",
        [](const Shape& shape, const Expr& seed) { return Tensor::uniform(shape, seed); });

  f.add("sum", &Tensor::sum);
  f.add("mean", &Tensor::mean);
  f.add("var", &Tensor::var);
  f.add("logsumexp", &Tensor::logsumexp);
  f.add("softmax", &Tensor::softmax);
  f.add("amax", &Tensor::max);
  f.add("amin", &Tensor::min);
  f.add("argmax", &Tensor::argmax);
  f.add("argmin", &Tensor::argmin);
  f.add("sort", &Tensor::sort);
  f.add("topk", &Tensor::topk);

  f.add("reshape", &Tensor::reshape);
  f.add("slice", &Tensor::slice);
  f.add("split", [](Of x, const Shape& sizes, int axis) { return x.split(sizes, axis); });
  f.add("split_evenly", [](Of x, int size, int axis) { return x.split(size, axis); });
  f.add("flip", &Tensor::flip);
  f.add("roll", &Tensor::roll);
  f.add("expand", &Tensor::expand);
  f.add("unsqueeze", &Tensor::unsqueeze);
  f.add("permute", permute);
  f.add("stack", Tensor::stack);
  f.add("concat", concat);
}

}  // namespace heddle::python
