// Calls that stand for what Halide's IR cannot say, or must not look into.
#pragma once

#include "dsl/lower/ir.h"

namespace heddle::lower {

/// A call named "kind:subject".
Expr marker(Type type, const std::string& kind, const std::string& subject,
            const std::vector<Expr>& args);
const Call* as_marker(const Expr& e, const std::string& kind);
std::string subject_of(const Call* call);

/// Global memory, by element offset and under a mask. Halide sees no buffer, so offsets may have 64
/// bits. It moves a load as it does any pure value, which `sink_loads` makes safe.
constexpr const char* kLoad = "load";          // (offset, mask)
constexpr const char* kStore = "store";        // (offset, mask, value), for each of its buffers
constexpr const char* kPrefetch = "prefetch";  // (offset, mask)
Expr load_marker(Type type, const std::string& buffer, const Expr& offset, const Expr& mask);

/// A value that Halide must not see into.
constexpr const char* kHidden = "hidden";  // (value)

/// Around the value of a store that adds atomically. Its subject says how.
constexpr const char* kAtomicAdd = "atomic_add";  // (value)
constexpr const char* kPlainAdd = "plain";
constexpr const char* kCombinedAdd = "combined";
Expr atomic_addend(const Expr& value, const char* how);
bool can_add_atomically(Type type);

/// A call of the function of the prelude that its subject names.
constexpr const char* kPrelude = "prelude";

/// The result of a reduction whose terms are spread over threads. Its subject is an index into the
/// kernel's collectives.
constexpr const char* kAllReduce = "all_reduce";  // (state...)

/// The running result of a scan, whose subject is likewise an index. It goes on from the last call
/// unless `is_first`. `lane` is the vectorized loop, which keeps the call from looking uniform.
constexpr const char* kScan = "scan";  // (lane, is_first, seed..., term...)
struct ScanOperands {
  Expr is_first;
  Reducer::State seed, term;
};
ScanOperands scan_operands(const Call& call);

/// check_data in a definition. Its subject is the message.
constexpr const char* kCheck = "check";  // (condition, details...)
/// The same in a kernel: a function of the prelude that returns the condition.
constexpr const char* kReportUnless =
    "report_unless";  // (condition, mask, flag, status, code, details...)
constexpr const char* kStatusAddress = "status.address";
/// The buffer of one word that a fault sets, to stop the call from storing in place.
constexpr const char* kFaultFlag = "fault_flag.data";
uint32_t fault_code(const std::string& message);

/// One lane of a vector, and a vector of scalars.
Expr lane_of(const Expr& vector, int lane);
Expr from_lanes(const std::vector<Expr>& lanes);

/// Warp primitives. Their subject is the width of the aligned group of lanes that takes part.
constexpr const char* kShuffle = "shuffle";  // (value, source lane in the group)
constexpr const char* kBallot = "ballot";    // (predicate)
constexpr const char* kSync = "sync";        // (); a width above 32 is the whole block
Expr shuffle_marker(const Expr& value, const Expr& source, int width);
Stmt sync_statement(int width);
int width_of(const Call* call);

constexpr int kWarpSize = 32;
constexpr int kWholeBlock = 1024;

/// Whether other threads must make this call too.
bool is_collective(const Call* call);

/// The thread's position in its block, and the block's in the grid.
constexpr const char* kThreadIndex = "thread.index";
constexpr const char* kBlockIndex = "block.index";

}  // namespace heddle::lower
