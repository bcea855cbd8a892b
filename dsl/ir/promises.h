#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// A coordinate as it is computed, without the promises that it lies in range.
inline Expr without_promises(const Expr& coordinate) {
  return rewrite(coordinate, [](const Expr& e) {
    const Call* promise = Call::as_intrinsic(e, {Call::unsafe_promise_clamped});
    return promise != nullptr ? promise->args[0] : Expr();
  });
}

}  // namespace heddle::ir
