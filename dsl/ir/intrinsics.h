// Calls that stand for what Halide's IR cannot say, or must not look into.
#pragma once

#include <optional>

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// Each is shown with its (operands) and its [attributes]. Attributes are constants that say which
/// call it is. They follow the operands in Halide's `args`, and `operands_of` leaves them out.
enum class Intrinsic {
  // In definitions.
  check,      // (condition, details...) [message]: check_data
  entry,      // (value, condition, coordinates...) of a placement
  entries,    // (entry...), one for each output
  tuple,      // (values...): the terms of a reducer, or the elements of several outputs
  to_fp8,     // (f32) [fraction bits]: the bits of the nearest finite value, or of NaN
  from_fp8,   // (u8) [fraction bits]
  fma,        // (a, b, c)
  fast_exp2,  // (x)
  // (count, condition on sizes), as the count of a fold whose step combines its state with the
  // results of an inner fold. A block's threads share the inner folds. The count is 0 unless the
  // condition holds, which is one for is_small_call.
  pieces,
  is_small_call,  // (condition on sizes), which the fastest variant may take to be false

  // Loops as expressions; see folds.h.
  fold,         // (count, start..., next...) [id]
  fold_index,   // () [id]
  fold_state,   // (which, loops) [id]
  fold_result,  // (fold) [which]
  fold_done,    // (results...) of a fold that has become a loop

  // Global memory, by element offset and under a mask. Halide sees no buffer, so offsets may have
  // 64 bits. It moves a load as it does any pure value, which `sink_loads` makes safe.
  load,        // (offset, mask) [buffer]
  store,       // (offset, mask, value) [buffer], both for each of its buffers
  prefetch,    // (offset, mask) [buffer]
  atomic_add,  // (value) [combines in warps], around the value of a store

  // Work that threads do together. A collective is an index into the kernel's collectives, and a
  // width is that of the aligned group of lanes that takes part.
  all_reduce,  // (state...) [collective]
  scan,        // (lane, is_first, seed..., term...) [collective]
  sort,        // (lane, words...) [collective]
  // Each of those three gives its first result. This gives another, of the call just before it.
  other_result,  // (anything that has the same lanes...) [collective, which]
  sort_across,   // (shared array if any, words) [width, threads, words of a key, block size]
  shuffle,       // (value, source lane in the group) [width]
  ballot,        // (predicate) [width]
  sync,          // () [width]; above 32 it is the whole block

  // Functions of the prelude.
  prelude,         // (arguments...) [function]
  report_unless,   // (condition, mask, flag, status, code, details...); gives the condition
  lane_of,         // (vector, lane)
  from_lanes,      // (scalars...)
  by_lane,         // (scalars...): in a vectorized loop, one for each iteration
  divide,          // (numerator, magic, shift)
  have_same_bits,  // (a, b)
  opaque,  // (value, anything that it seems to need...), which Halide and NVRTC cannot see into

  // What the host works out for `divide`.
  magic,  // (divisor)
  shift,  // (divisor)

  // Operations that no rewrite may look into; see sealed.h.
  sealed_add,
  sealed_sub,
  sealed_mul,
  sealed_div,
  sealed_mod,
  sealed_min,
  sealed_max,
  sealed_eq,
  sealed_ne,
  sealed_lt,
  sealed_le,
  sealed_cast,
  sealed_reinterpret,
  sealed_select,
  sealed_call,  // (arguments...) [Halide's name, its CallType]
};

const char* name_of(Intrinsic intrinsic);

Expr call_to(Intrinsic intrinsic, Type type, std::vector<Expr> operands,
             const std::vector<Expr>& attributes = {});
Expr prelude_value(Type type, const std::string& function, const Values& arguments);
Stmt prelude_statement(const std::string& function, const Values& arguments);
std::optional<Intrinsic> intrinsic_of(const Expr& e);
/// Null unless `e` is a call to it.
const Call* as_call(const Expr& e, Intrinsic intrinsic);
bool calls(const IRHandle& root, Intrinsic intrinsic);

/// None for any other call. Halide's vectorizer broadcasts them, which these undo.
size_t attribute_count(const Call* call);
std::vector<Expr> attributes_of(const Call* call);
int64_t number_of(const Call* call, size_t attribute = 0);
std::string text_of(const Call* call, size_t attribute = 0);

/// One value as it is, and several as a tuple, which has the type of the first.
Expr as_one(const Values& values);
Values values_of(const Expr& e);

Expr load_call(Type type, const std::string& buffer, const Expr& offset, const Expr& mask);
Expr hidden(const Expr& value);

enum class Adding { alone, combined_in_warps };
Expr atomic_addend(const Expr& value, Adding how = Adding::alone);
bool can_add_atomically(Type type);

/// A scan goes on from its last call unless `is_first`. Its `lane` is the vectorized loop, which
/// keeps the call from looking uniform.
struct ScanOperands {
  Expr is_first;
  std::vector<Expr> seed, term;
};
ScanOperands scan_operands(const Call& call);

constexpr const char* kStatusAddress = "status.address";
/// The buffer of one word that a fault sets, to stop the call from storing in place.
constexpr const char* kFaultFlag = "fault_flag.data";
uint32_t fault_code(const std::string& message);

/// One lane of a vector, and a vector of scalars.
Expr lane_of(const Expr& vector, int lane);
Expr from_lanes(const std::vector<Expr>& lanes);

constexpr int kWarpSize = 32;
constexpr int kWholeBlock = 1024;
Expr shuffle_call(const Expr& value, const Expr& source, int width);
Expr ballot_call(const Expr& predicate, int width);
Stmt sync_statement(int width);
int width_of(const Call* call);
/// Whether other threads must make this call too.
bool is_collective(const Call* call);

/// The thread's position in its block, and the block's in the grid.
constexpr const char* kThreadIndex = "thread.index";
constexpr const char* kBlockIndex = "block.index";

}  // namespace heddle::ir
