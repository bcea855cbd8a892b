#include "dsl/codegen/print_expr.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"
#include "dsl/support/half.h"

namespace heddle::codegen {

using namespace lower;

namespace {

template <typename T>
std::string shortest(T value) {
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string float_text(Type type, double value) {
  if (is_half(type)) {
    return cat(type_text(type), "{0x", std::hex, round_to_half(value, fraction_bits(type)),
               std::dec, " /* ", value, " */}");
  }
  if (std::isfinite(value))
    return type.bits() == 32 ? shortest(static_cast<float>(value)) + "f" : shortest(value);
  const char* bits = std::isnan(value) ? "0x7fc00000" : value > 0 ? "0x7f800000" : "0xff800000";
  const std::string single = cat("bit_cast<float>(", bits, " /* ", value, " */)");
  return type.bits() == 32 ? single : cat("double(", single, ")");
}

std::string integer_text(Type type, int64_t value) {
  if (type.is_bool()) return value != 0 ? "true" : "false";
  if (type.bits() < 32) return cat(type_text(type), "(", value, ")");
  const char* suffix = type.bits() == 64 ? "LL" : "";
  if (type.is_uint()) return cat(static_cast<uint64_t>(value), "U", suffix);
  // The most negative number has no literal.
  return type.is_min(value) ? cat("(", value + 1, suffix, " - 1)") : cat(value, suffix);
}

bool is_infix(const Expr& e) {
  const bool is_operator = e.node_type() >= IRNodeType::Add && e.node_type() <= IRNodeType::Or &&
                           e.as<Min>() == nullptr && e.as<Max>() == nullptr;
  return is_operator ||
         Call::as_intrinsic(e, {Call::bitwise_and, Call::bitwise_or, Call::bitwise_xor,
                                Call::shift_left, Call::shift_right, Call::div_round_to_zero}) !=
             nullptr;
}

bool is_splat(const Expr& e) {
  return e.as<Broadcast>() != nullptr;
}

// A 64-bit vector index as 32-bit offsets from a base, or from one of two, which takes each lane
// one wide multiply-add instead of several additions with carries.
struct WideIndex {
  Expr low, high, is_low, offsets;
};

WideIndex take_apart(const Expr& index) {
  if (index.type().bits() != 64) return {};
  WideIndex parts;
  const auto add = [](Expr& sum, const Expr& term) { sum = sum.defined() ? sum + term : term; };
  for (std::vector<Expr> terms{index}; !terms.empty();) {
    const Expr term = terms.back();
    terms.pop_back();
    const std::vector<Expr> v = operands_of(term);
    if (term.as<Add>() != nullptr) {
      terms.insert(terms.end(), v.begin(), v.end());
    } else if (is_splat(term)) {
      add(parts.low, v[0]);
      add(parts.high, v[0]);
    } else if (term.as<Select>() != nullptr && is_splat(v[1]) && is_splat(v[2]) &&
               !is_splat(v[0]) && !parts.is_low.defined()) {
      parts.is_low = v[0];
      add(parts.low, v[1].as<Broadcast>()->value);
      add(parts.high, v[2].as<Broadcast>()->value);
    } else if (term.as<Cast>() != nullptr && v[0].type().element_of() == i32 &&
               !parts.offsets.defined()) {
      parts.offsets = v[0];
    } else {
      return {};
    }
  }
  return parts.low.defined() ? parts : WideIndex();
}

// Whether all 32 lanes of each warp reach every shuffle.
bool has_whole_warps(const Kernel& kernel) {
  const auto shuffles = [](const auto* control) {
    return calls(Stmt(control), Intrinsic::shuffle);
  };
  return kernel.block.threads() % kWarpSize == 0 && !contains<IfThenElse>(kernel.body, shuffles) &&
         !contains<For>(kernel.body, shuffles);
}

}  // namespace

ExprPrinter::ExprPrinter(const Kernel& kernel, Identifiers& names, Lines& lines)
    : kernel_(kernel), names_(names), lines_(lines), has_whole_warps_(has_whole_warps(kernel)) {}

void ExprPrinter::cannot_print(const Expr& e) const {
  const auto* call = e.as<Call>();
  if (Call::as_intrinsic(e, {Call::return_second}) != nullptr)
    refuse("stage ", kernel_.root.name, ": Halide::print is for the cpu target only");
  refuse(
      "stage ", kernel_.root.name, ": Heddle's CUDA back end cannot print ",
      call != nullptr ? cat("the call to ", hint_of(call->name)) : cat("Halide's ", e.node_type()));
}

std::string ExprPrinter::operand(const Expr& e) {
  return is_infix(e) ? lines_.in_parentheses(print(e)) : print(e);
}

std::string ExprPrinter::without_splat(const Expr& e, bool is_operand) {
  // The packed instructions take whole vectors.
  const Expr bare = is_splat(e) && !is_half(e.type()) ? e.as<Broadcast>()->value : e;
  return is_operand ? operand(bare) : print(bare);
}

std::string ExprPrinter::infix(const Expr& e, const char* op, const Expr& a, const Expr& b) {
  const bool is_sum = e.as<Add>() != nullptr || e.as<Sub>() != nullptr;
  const bool is_comparison = e.node_type() >= IRNodeType::EQ && e.node_type() <= IRNodeType::GE;
  const auto is_bare = [&](const Expr& side, bool is_left) {
    const bool side_is_sum = side.as<Add>() != nullptr || side.as<Sub>() != nullptr;
    return (side.as<Mul>() != nullptr && (is_sum || is_comparison)) ||
           (side_is_sum && (is_comparison || (is_sum && is_left)));
  };
  const std::string left =
      is_splat(b) && is_splat(a) ? operand(a) : without_splat(a, !is_bare(a, true));
  const std::string text = cat(left, " ", op, " ", without_splat(b, !is_bare(b, false)));
  // C++ computes narrow integers, and & and | of bools, as int.
  const bool is_promoted = e.type().is_scalar() && !e.type().is_float() && e.type().bits() < 32;
  const bool stays_bool = is_comparison || op[1] == '&' || op[1] == '|';
  return is_promoted && !stays_bool ? cat(type_text(e.type()), "(", text, ")") : text;
}

std::string ExprPrinter::sum(const Expr& e, bool adds, const Expr& a, const Expr& b) {
  const Expr opposite = e.type().bits() >= 32 ? negated_constant(b) : Expr();
  return infix(e, adds != opposite.defined() ? "+" : "-", a, opposite.defined() ? opposite : b);
}

std::string ExprPrinter::function(const std::string& name, const std::vector<Expr>& args) {
  const bool has_vector = std::any_of(args.begin(), args.end(), [](const Expr& arg) {
    return arg.type().is_vector() && !is_splat(arg);
  });
  return cat(
      name, "(",
      join(args, ", ",
           [&](const Expr& arg) { return has_vector ? without_splat(arg, false) : print(arg); }),
      ")");
}

std::string ExprPrinter::element_address(const std::string& buffer, const Expr& index) {
  return is_const_zero(index) ? buffer : cat(buffer, " + ", operand(index));
}

// Halide puts a hand-written pipeline's stages of several types into one shared array.
std::string ExprPrinter::pointer_to(const std::string& buffer, Type type) {
  const LocalArray* array = Kernel::find(kernel_.shared, buffer);
  if (array == nullptr || array->type == type.element_of()) return names_[buffer];
  return cat("reinterpret_cast<", type_text(type.element_of()), "*>(", names_[buffer], ")");
}

// A load, or with a value a store.
std::string ExprPrinter::access(const std::string& buffer, Type type, const Expr& index,
                                const ModulusRemainder& alignment, const Expr& value,
                                const Expr& mask) {
  const int width = kernel_.access_width(buffer, type, alignment);
  const bool stores = value.defined();
  const auto overwrites = [&](const KernelParameter& p) {
    return p.name == buffer && p.is_written;
  };
  const bool is_old =
      !stores && std::any_of(kernel_.parameters.begin(), kernel_.parameters.end(), overwrites);
  const std::string name = is_old ? cat("old(", names_[buffer], ")") : pointer_to(buffer, type);
  std::string head;
  if (const LocalArray* array = Kernel::find(kernel_.registers, buffer)) {
    const bool is_whole = type.is_vector() && !type.is_bool() && is_const_one(mask) &&
                          constant_value(array->size) == type.lanes() &&
                          equal(index, all_lanes(type));
    if (is_whole) return stores ? cat(name, " = ", print(value)) : name;
    head = cat(stores ? "write(" : "read(", name, ", ", print(index));
  } else if (index.type().is_scalar()) {
    head = cat(stores ? "store(" : "load(", element_address(name, index));
  } else if (const auto* dense = index.as<Ramp>(); dense != nullptr && width > 1) {
    const bool is_once = stores && kernel_.used_once.count(buffer) > 0 &&
                         width * type.bytes() == kWidestAccess && !type.is_bool() && is_splat(mask);
    head = cat(is_once  ? "store_once<"
               : stores ? "store<"
                        : "load<",
               dense->lanes, is_once ? "" : cat(", ", width), ">(",
               element_address(name, dense->base));
  } else if (dense != nullptr && !stores && is_const_one(dense->stride) && is_const_one(mask) &&
             type.lanes() == 8 && type.bytes() == 2 && kernel_.is_global(buffer) &&
             aligns_rows(kernel_.variant.graph(), kernel_.root)) {
    head = cat("load_unaligned(", element_address(name, dense->base));
  } else if (const WideIndex parts = take_apart(index); !stores && parts.offsets.defined()) {
    const std::string low = element_address(name, parts.low);
    const std::string bases = !parts.is_low.defined()
                                  ? low
                                  : cat("either(", print(parts.is_low), ", ", low, ", ",
                                        element_address(name, parts.high), ")");
    head = cat("gather(", bases, ", ", print(parts.offsets));
  } else {
    head = cat(stores ? "scatter(" : "gather(", name, ", ", print(index));
  }
  if (stores) head += ", " + print(value);
  return cat(head, is_const_one(mask) ? "" : ", " + without_splat(mask, false), ")");
}

std::string ExprPrinter::atomic_add(const Store& store, const Call& add) {
  const std::string buffer = pointer_to(store.name, add.type);
  const auto* dense = store.index.as<Ramp>();
  const int width = kernel_.access_width(store.name, add.type, store.alignment);
  // Only global memory takes vectors, and only of floats up to 32 bits.
  const bool takes_vectors =
      kernel_.is_global(store.name) && add.type.is_float() && add.type.bits() <= 32;
  std::string head = cat("scatter_add(", buffer, ", ", print(store.index));
  if (static_cast<Adding>(number_of(&add)) == Adding::combined_in_warps) {
    head = cat("add_combined(", buffer, ", ", print(store.index));
  } else if (store.index.type().is_scalar()) {
    head = cat("add_to(", element_address(buffer, store.index));
  } else if (dense != nullptr && takes_vectors && width > 1) {
    head = cat("add_to<", dense->lanes, ", ", width, ">(", element_address(buffer, dense->base));
  }
  const Expr& mask = store.predicate;
  return cat(head, ", ", print(add.args[0]),
             is_const_one(mask) ? "" : ", " + without_splat(mask, false), ")");
}

std::string ExprPrinter::print(const Store& store) {
  if (const Call* add = as_call(store.value, Intrinsic::atomic_add)) return atomic_add(store, *add);
  return access(store.name, store.value.type(), store.index, store.alignment, store.value,
                store.predicate);
}

std::string ExprPrinter::intrinsic(const Call& op, Intrinsic which) {
  const std::vector<Expr> v = operands_of(&op);
  switch (which) {
    case Intrinsic::sealed_add: return function("wrapping_add", v);
    case Intrinsic::sealed_sub: return function("wrapping_sub", v);
    case Intrinsic::sealed_mul: return function("wrapping_mul", v);
    case Intrinsic::sealed_div:
    case Intrinsic::sealed_cast: return spelled(opened(&op));
    case Intrinsic::prefetch:
      return cat("prefetch(", element_address(names_[text_of(&op)], v[0]), ", ", print(v[1]), ")");
    case Intrinsic::sync:
      return width_of(&op) > kWarpSize ? "sync_block()" : cat("sync_group<", width_of(&op), ">()");
    case Intrinsic::shuffle: {
      // A mask is shuffled as the vector that it stands for.
      const bool is_mask = op.type.is_bool() && op.type.is_vector();
      // Groups that name their own lanes take turns, so where all of a warp's meet, they name them
      // all.
      const bool names_all = width_of(&op) < kWarpSize && has_whole_warps_;
      return cat("shuffle<", width_of(&op), names_all ? ", 32" : "", ">(",
                 is_mask ? function("convert<bool>", {v[0]}) : print(v[0]), ", ",
                 without_splat(v[1], false), ")");
    }
    case Intrinsic::ballot: return function(cat("ballot<", width_of(&op), ">"), v);
    case Intrinsic::to_fp8:
    case Intrinsic::from_fp8: return function(cat(name_of(which), "<", number_of(&op), ">"), v);
    case Intrinsic::sort_across:
      return function(cat("sort_across<", number_of(&op, 1), ", ", number_of(&op, 2), ", ",
                          number_of(&op, 3), ">"),
                      v);
    case Intrinsic::prelude: return function(text_of(&op), v);
    case Intrinsic::fma: return function("fused_multiply_add", v);
    case Intrinsic::fast_exp2:
    case Intrinsic::report_unless:
    case Intrinsic::lane_of:
    case Intrinsic::from_lanes:
    case Intrinsic::divide:
    case Intrinsic::have_same_bits:
    case Intrinsic::opaque: return function(name_of(which), v);
    default: cannot_print(&op);
  }
}

std::string ExprPrinter::call(const Call& op) {
  const Expr e(&op);
  if (const auto which = intrinsic_of(e)) return intrinsic(op, *which);
  const std::vector<Expr>& v = op.args;
  if (op.is_intrinsic(Call::bitwise_and)) return infix(e, "&", v[0], v[1]);
  if (op.is_intrinsic(Call::bitwise_or)) return infix(e, "|", v[0], v[1]);
  if (op.is_intrinsic(Call::bitwise_xor)) return infix(e, "^", v[0], v[1]);
  if (op.is_intrinsic(Call::bitwise_not)) return function("invert", v);
  if (op.is_intrinsic(Call::div_round_to_zero)) return infix(e, "/", v[0], v[1]);
  if (op.is_intrinsic(Call::shift_left)) return infix(e, "<<", v[0], v[1]);
  if (op.is_intrinsic(Call::shift_right)) return infix(e, ">>", v[0], v[1]);
  if (is_integer_function(op.name)) return function(op.name, v);
  const bool has_suffix = ends_with(op.name, "_f32") || ends_with(op.name, "_f64");
  const std::string name = has_suffix ? op.name.substr(0, op.name.size() - 4) : op.name;
  if (!op.type.is_float() || !is_math_function(name)) cannot_print(e);
  return function(name, v);
}

std::string ExprPrinter::print(const Expr& e) {
  return lines_.part(e, spelled(e));
}

std::string ExprPrinter::spelled(const Expr& e) {
  const Type type = e.type();
  if (type.is_handle()) cannot_print(e);
  const std::vector<Expr> v = operands_of(e);
  switch (e.node_type()) {
    case IRNodeType::IntImm: return integer_text(type, e.as<IntImm>()->value);
    case IRNodeType::UIntImm:
      return integer_text(type, static_cast<int64_t>(e.as<UIntImm>()->value));
    case IRNodeType::FloatImm: return float_text(type, e.as<FloatImm>()->value);
    case IRNodeType::Variable: {
      const std::string& name = e.as<Variable>()->name;
      if (name == kThreadIndex) return "thread_index()";
      return name == kBlockIndex ? "block_index()" : names_[name];
    }
    case IRNodeType::Broadcast: return cat("splat<", type.lanes(), ">(", print(v[0]), ")");
    case IRNodeType::Ramp:
      if (v[0].type().is_vector() || is_half(type)) cannot_print(e);
      return function(cat("ramp<", type.lanes(), ">"), v);
    case IRNodeType::Cast:
      if (type.is_scalar() && !is_half(type) && !is_half(v[0].type()) && v[0].type() != i8 &&
          (type.is_float() || v[0].type() != f32))
        return function(type_text(type), v);
      return function(cat("convert<", type_text(type.element_of()), ">"), v);
    case IRNodeType::Reinterpret: return function(cat("bit_cast<", type_text(type), ">"), v);
    case IRNodeType::Add: return sum(e, true, v[0], v[1]);
    case IRNodeType::Sub: return sum(e, false, v[0], v[1]);
    case IRNodeType::Mul: return infix(e, "*", v[0], v[1]);
    case IRNodeType::Div:
      if (type.is_float() || (type.is_uint() && is_positive_const(v[1])))
        return infix(e, "/", v[0], v[1]);
      return function("euclidean_div", v);
    case IRNodeType::Mod: return function("euclidean_mod", v);
    case IRNodeType::Min: return function("min", v);
    case IRNodeType::Max: return function("max", v);
    case IRNodeType::EQ: return infix(e, "==", v[0], v[1]);
    case IRNodeType::NE: return infix(e, "!=", v[0], v[1]);
    case IRNodeType::LT:
      if (const auto* lanes = v[0].as<Ramp>(); lanes != nullptr && is_const_one(lanes->stride) &&
                                               is_splat(v[1]) && lanes->base.type() == i32) {
        const Expr& end = v[1].as<Broadcast>()->value;
        if (is_const_zero(lanes->base)) return cat("First<", type.lanes(), ">{", print(end), "}");
        return function(cat("lanes_before<", type.lanes(), ">"), {lanes->base, end});
      }
      return infix(e, "<", v[0], v[1]);
    case IRNodeType::LE: return infix(e, "<=", v[0], v[1]);
    case IRNodeType::GT: return infix(e, "<", v[1], v[0]);
    case IRNodeType::GE: return infix(e, "<=", v[1], v[0]);
    case IRNodeType::And: return infix(e, type.is_scalar() ? "&&" : "&", v[0], v[1]);
    case IRNodeType::Or: return infix(e, type.is_scalar() ? "||" : "|", v[0], v[1]);
    case IRNodeType::Not: return type.is_scalar() ? "!" + operand(v[0]) : function("invert", v);
    case IRNodeType::Select: return function("select", v);
    case IRNodeType::Load: {
      const auto* load = e.as<Load>();
      return access(load->name, type, load->index, load->alignment, {}, load->predicate);
    }
    case IRNodeType::Call: return call(*e.as<Call>());
    default: cannot_print(e);
  }
}

}  // namespace heddle::codegen
