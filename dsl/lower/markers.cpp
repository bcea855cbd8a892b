#include "dsl/lower/markers.h"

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

Expr store_marker(const std::string& buffer, const Expr& offset, const Expr& mask,
                  const Expr& value) {
  return marker(u8, kStore, buffer,
                {offset, mask, value.type().is_bool() ? cast(u8, value) : value});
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
  for (const char* kind : {kAllReduce, kShuffle, kBallot, kSync}) {
    if (as_marker(call, kind) != nullptr) return true;
  }
  return false;
}

}  // namespace heddle::lower
