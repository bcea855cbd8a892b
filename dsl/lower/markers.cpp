#include "dsl/lower/markers.h"

#include "runtime/bundle.h"

namespace heddle::lower {

Expr marker(Type type, const std::string& kind, const std::string& subject,
            const std::vector<Expr>& args) {
  return Call::make(type, cat(kind, ":", subject), args,
                    kind == kLoad ? Call::PureExtern : Call::Extern);
}

const Call* as_marker(const Expr& e, const std::string& kind) {
  const auto* call = e.as<Call>();
  return call != nullptr && starts_with(call->name, kind + ":") ? call : nullptr;
}

std::string subject_of(const Call* call) {
  return call->name.substr(call->name.find(':') + 1);
}

Expr load_marker(Type type, const std::string& buffer, const Expr& offset, const Expr& mask) {
  if (type.is_bool()) return load_marker(u8, buffer, offset, mask) != 0;
  return marker(type, kLoad, buffer, {offset, mask});
}

Expr atomic_addend(const Expr& value, const char* how) {
  return marker(value.type(), kAtomicAdd, how, {value});
}

bool can_add_atomically(Type type) {
  return type.is_float() || type.bits() >= 32;
}

ScanOperands scan_operands(const Call& call) {
  const auto terms = call.args.begin() + 1 + static_cast<ptrdiff_t>(call.args.size() / 2);
  return {call.args[1], {call.args.begin() + 2, terms}, {terms, call.args.end()}};
}

uint32_t fault_code(const std::string& message) {
  return rt::crc32(message) | 1;
}

Expr lane_of(const Expr& vector, int lane) {
  if (vector.type().is_scalar()) return vector;
  if (const auto* copies = vector.as<Broadcast>();
      copies != nullptr && copies->value.type().is_scalar())
    return copies->value;
  return Call::make(vector.type().element_of(), "lane_of", {vector, lane}, Call::PureExtern);
}

Expr from_lanes(const std::vector<Expr>& lanes) {
  if (lanes.size() == 1) return lanes[0];
  return Call::make(lanes[0].type().with_lanes(static_cast<int>(lanes.size())), "from_lanes", lanes,
                    Call::PureExtern);
}

Expr shuffle_marker(const Expr& value, const Expr& source, int width) {
  return marker(value.type(), kShuffle, std::to_string(width), {value, source});
}

Stmt sync_statement(int width) {
  return Evaluate::make(marker(i32, kSync, std::to_string(width), {}));
}

int width_of(const Call* call) {
  return std::stoi(subject_of(call));
}

bool is_collective(const Call* call) {
  for (const char* kind : {kAllReduce, kScan, kShuffle, kBallot, kSync}) {
    if (as_marker(call, kind) != nullptr) return true;
  }
  return false;
}

}  // namespace heddle::lower
