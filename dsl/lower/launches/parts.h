// Tools for putting a kernel together from generated code and functions of the prelude.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// A parameter of the kernel for memory at a host's address, which may be 0.
Expr buffer_of(Kernel& k, const std::string& name, Type type, const Expr& address,
               bool is_written = true);
/// 0 if nothing reads the tensor.
Expr address_of(const Variant& variant, const Tensor& tensor);
/// Gives the kernel's first shared memory to the prelude, which lays it out itself.
Expr reserve_shared(Kernel& k, const Expr& bytes);
/// A host value in 32 bits.
Expr as_int(const Expr& value);
/// `value` under a name, so that expressions which use it stay small.
Expr host_value(Variant& variant, const std::string& name, const Expr& value);
/// How many bits number `count` things: at least `least`, and at most `most`.
Expr bits_to_count(const Expr& count, int least, int most);
/// For `bits` from 0 to `most`.
Expr power_of_two(const Expr& bits, int most);

/// Loops for a stage of one axis. The outermost takes `tile` elements an iteration. Inside it a
/// serial loop takes rounds, in which each of `threads` takes `unrolled` elements.
struct Tiling {
  Expr tile;
  Binding outermost = Binding::block_x;
  int unrolled = 1, threads = 1;
};
const Stage& tiled(Variant& variant, const Stage& stage, const Tiling& tiling);
/// Whether a few copies of its code are all that is worth building.
bool is_long_to_build(const Variant& variant, const Expr& e);

/// Replaces the stores of each element of a streamed stage with what `take` makes of them.
using Taker = std::function<Stmt(const Expr& position, const Expr& exists, const Values& values)>;
Stmt with_elements_taken(const Stmt& s, const Kernel& k, const Taker& take);

Stmt with_block_index(const Stmt& s, const Expr& block);
/// Gives `whole` the parameters and arrays of `part`, and returns the code of that block of it.
Stmt take_in(Kernel& whole, const Kernel& part, const Expr& block);

}  // namespace heddle::lower
