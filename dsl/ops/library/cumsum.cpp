#include <heddle/ops.h>
#include <heddle/scan.h>

#include "dsl/ops/library/operands.h"

namespace heddle {

Tensor cumsum(const Tensor& x, int dim) {
  dim = ops::checked_dim("cumsum", dim, x);
  const Type result = x.type().is_float() ? x.type() : Type(i64);
  const Tensor terms = cast(result, x);
  const Tensor sums = x.rank() == 0 ? terms : scan("sums", terms, dim, Reducer::sum());
  return map("cumsum", sums, [&](const Expr& sum) { return Halide::cast(result, sum); });
}

}  // namespace heddle
