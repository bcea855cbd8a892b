#include "dsl/codegen/identifiers.h"

#include <iterator>
#include <sstream>

#include "dsl/ir/messages.h"
#include "dsl/ir/sealed.h"
#include "dsl/support/keywords.h"

namespace heddle::codegen {

using namespace ir;

namespace {

std::set<std::string> words_of(const char* text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

bool is_reserved(const std::string& name) {
  static const auto names = words_of(
      "add_combined add_to assert ballot bf16 bit_cast block_index convert divide each_lane either "
      "euclidean_div euclidean_mod f16 from_fp8 from_lanes gather have_same_bits i16 i64 i8 invert "
      "keep_loads_before lane_of lanes_before load max min offsetof old opaque prefetch ramp read "
      "report_unless scatter scatter_add select shared_at shuffle sort_across splat store "
      "sync_block sync_group thread_index to_fp8 u16 u32 u64 u8 wait_for_earlier_kernels "
      "wrapping_add wrapping_mul wrapping_sub write");
  return is_keyword(name) || names.count(name) > 0 || is_math_function(name) ||
         is_integer_function(name);
}

std::string role_of(const Expr& value) {
  const Expr e = opened(value);
  if (e.type().is_bool()) return e.type().is_vector() ? "mask" : "test";
  // Integer arithmetic that is not sealed is on coordinates.
  const bool is_index = is_index_type(e.type()) && e.same_as(value);
  switch (e.node_type()) {
    case IRNodeType::Load: return hint_of(e.as<Load>()->name) + "_v";
    case IRNodeType::Cast:
    case IRNodeType::Reinterpret: return "as_" + type_name(e.type().element_of());
    case IRNodeType::Add: return is_index ? "position" : "sum";
    case IRNodeType::Sub: return is_index ? "position" : "difference";
    case IRNodeType::Mul: return is_index ? "start" : "product";
    case IRNodeType::Div: return "quotient";
    case IRNodeType::Mod: return "rest";
    case IRNodeType::Min:
    case IRNodeType::Max: return "bounded";
    case IRNodeType::Select: return "chosen";
    case IRNodeType::Ramp: return "lanes";
    case IRNodeType::Broadcast: return role_of(e.as<Broadcast>()->value);
    default: break;
  }
  if (intrinsic_of(e) == Intrinsic::divide) return "quotient";
  const bool is_bitwise =
      Call::as_intrinsic(e, {Call::bitwise_and, Call::bitwise_or, Call::bitwise_xor,
                             Call::shift_left, Call::shift_right}) != nullptr;
  return is_bitwise ? "bits" : "value";
}

}  // namespace

bool is_math_function(const std::string& name) {
  static const auto names = words_of(
      "abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1 fast_exp2 "
      "fast_inverse "
      "fast_inverse_sqrt floor fmod fused_multiply_add log log1p log2 pow round sin sinh sqrt tan "
      "tanh trunc");
  return names.count(name) > 0;
}

bool is_integer_function(const std::string& name) {
  static const auto names =
      words_of("count_leading_zeros count_trailing_zeros mod_round_to_zero popcount");
  return names.count(name) > 0;
}

const std::string& Identifiers::operator[](const std::string& name) {
  std::string& identifier = given_[name];
  if (identifier.empty()) identifier = fresh(hint_of(name));
  return identifier;
}

const std::string& Identifiers::of_let(const std::string& name, const Expr& value) {
  return hint_of(name) == "t" ? given_[name] = fresh_for(value) : (*this)[name];
}

std::string Identifiers::fresh_for(const Expr& value) {
  return fresh(role_of(value));
}

std::string Identifiers::fresh(std::string stem) {
  std::replace_if(
      stem.begin(), stem.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  // Names that could be the compiler's macros, or the prelude's.
  if (stem.empty() || std::islower(stem[0]) == 0) stem.insert(0, "v");
  std::string identifier = stem;
  while (is_reserved(identifier) || !taken_.try_emplace(identifier, 0).second)
    identifier = cat(stem, std::isdigit(stem.back()) != 0 ? "_" : "", ++taken_[stem]);
  return identifier;
}

}  // namespace heddle::codegen
