#include <heddle/math.h>
#include <heddle/ops.h>

namespace heddle {

Tensor map(const std::string& name, const Tensor& x,
           const std::function<Expr(const Expr&)>& function) {
  return compute(name, x.shape(), [&](const Index& i) { return function(x(i)); }, x.layout());
}

Tensor cast(Type type, const Tensor& x) {
  return detail::unnamed(
      map("cast", x, [&](const Expr& value) { return Halide::cast(type, value); }));
}

Tensor silu(const Tensor& x) {
  return detail::unnamed(map("silu", x, [](const Expr& value) { return silu(value); }));
}

}  // namespace heddle
