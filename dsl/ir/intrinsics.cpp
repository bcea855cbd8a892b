#include "dsl/ir/intrinsics.h"

#include <array>
#include <unordered_map>

#include "runtime/bundle.h"

namespace heddle::ir {
namespace {

constexpr Call::CallType kHasEffects = Call::Extern;

struct Traits {
  Intrinsic intrinsic;
  const char* name;
  size_t attributes = 0;
  Call::CallType call_type = Call::PureExtern;
};

constexpr std::array kTraits{
    Traits{Intrinsic::check, "check", 1},
    Traits{Intrinsic::entry, "entry"},
    Traits{Intrinsic::entries, "entries"},
    Traits{Intrinsic::tuple, "tuple"},
    Traits{Intrinsic::to_fp8, "to_fp8", 1},
    Traits{Intrinsic::from_fp8, "from_fp8", 1},
    Traits{Intrinsic::fma, "fma"},
    Traits{Intrinsic::fast_exp2, "fast_exp2"},
    Traits{Intrinsic::pieces, "pieces"},
    Traits{Intrinsic::is_small_call, "is_small_call"},
    Traits{Intrinsic::fold, "fold", 1},
    Traits{Intrinsic::fold_index, "fold_index", 1},
    Traits{Intrinsic::fold_state, "fold_state", 1},
    Traits{Intrinsic::fold_result, "fold_result", 1},
    Traits{Intrinsic::fold_done, "fold_done", 0, kHasEffects},
    Traits{Intrinsic::load, "load", 1},
    Traits{Intrinsic::store, "store", 1, kHasEffects},
    Traits{Intrinsic::prefetch, "prefetch", 1, kHasEffects},
    Traits{Intrinsic::atomic_add, "atomic_add", 1, kHasEffects},
    Traits{Intrinsic::all_reduce, "all_reduce", 1, kHasEffects},
    Traits{Intrinsic::scan, "scan", 1, kHasEffects},
    Traits{Intrinsic::sort, "sort", 1, kHasEffects},
    Traits{Intrinsic::other_result, "other_result", 2, kHasEffects},
    Traits{Intrinsic::sort_across, "sort_across", 4, kHasEffects},
    Traits{Intrinsic::shuffle, "shuffle", 1, kHasEffects},
    Traits{Intrinsic::ballot, "ballot", 1, kHasEffects},
    Traits{Intrinsic::sync, "sync", 1, kHasEffects},
    Traits{Intrinsic::prelude, "prelude", 1, kHasEffects},
    Traits{Intrinsic::report_unless, "report_unless"},
    Traits{Intrinsic::lane_of, "lane_of"},
    Traits{Intrinsic::from_lanes, "from_lanes"},
    Traits{Intrinsic::by_lane, "by_lane"},
    Traits{Intrinsic::divide, "divide"},
    Traits{Intrinsic::have_same_bits, "have_same_bits"},
    Traits{Intrinsic::opaque, "opaque"},
    Traits{Intrinsic::magic, "magic"},
    Traits{Intrinsic::shift, "shift"},
    Traits{Intrinsic::sealed_add, "sealed_add"},
    Traits{Intrinsic::sealed_sub, "sealed_sub"},
    Traits{Intrinsic::sealed_mul, "sealed_mul"},
    Traits{Intrinsic::sealed_div, "sealed_div"},
    Traits{Intrinsic::sealed_mod, "sealed_mod"},
    Traits{Intrinsic::sealed_min, "sealed_min"},
    Traits{Intrinsic::sealed_max, "sealed_max"},
    Traits{Intrinsic::sealed_eq, "sealed_eq"},
    Traits{Intrinsic::sealed_ne, "sealed_ne"},
    Traits{Intrinsic::sealed_lt, "sealed_lt"},
    Traits{Intrinsic::sealed_le, "sealed_le"},
    Traits{Intrinsic::sealed_cast, "sealed_cast"},
    Traits{Intrinsic::sealed_reinterpret, "sealed_reinterpret"},
    Traits{Intrinsic::sealed_select, "sealed_select"},
    Traits{Intrinsic::sealed_call, "sealed_call", 2},
};

constexpr bool lists_all_in_order() {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].intrinsic != static_cast<Intrinsic>(i)) return false;
  }
  return kTraits.back().intrinsic == Intrinsic::sealed_call;
}
static_assert(lists_all_in_order());

const Traits& traits_of(Intrinsic intrinsic) {
  return kTraits[static_cast<size_t>(intrinsic)];
}

// No function of Halide's or of a user's has a dot in its name.
constexpr std::string_view kPrefix = "heddle.";

}  // namespace

const char* name_of(Intrinsic intrinsic) {
  return traits_of(intrinsic).name;
}

Expr call_to(Intrinsic intrinsic, Type type, std::vector<Expr> operands,
             const std::vector<Expr>& attributes) {
  operands.insert(operands.end(), attributes.begin(), attributes.end());
  return Call::make(type, std::string(kPrefix) + name_of(intrinsic), operands,
                    traits_of(intrinsic).call_type);
}

Expr prelude_value(Type type, const std::string& function, const Values& arguments) {
  return call_to(Intrinsic::prelude, type, arguments, {Expr(function)});
}

Stmt prelude_statement(const std::string& function, const Values& arguments) {
  return Evaluate::make(prelude_value(i32, function, arguments));
}

std::optional<Intrinsic> intrinsic_of(const Expr& e) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Intrinsic> all;
    for (const Traits& traits : kTraits) all[traits.name] = traits.intrinsic;
    return all;
  }();
  const auto* call = e.as<Call>();
  if (call == nullptr || call->name.compare(0, kPrefix.size(), kPrefix) != 0) return std::nullopt;
  return by_name.at(std::string_view(call->name).substr(kPrefix.size()));
}

const Call* as_call(const Expr& e, Intrinsic intrinsic) {
  return intrinsic_of(e) == intrinsic ? e.as<Call>() : nullptr;
}

bool calls(const IRHandle& root, Intrinsic intrinsic) {
  return contains<Call>(root, [&](const Call* call) { return intrinsic_of(call) == intrinsic; });
}

size_t attribute_count(const Call* call) {
  const std::optional<Intrinsic> intrinsic = intrinsic_of(call);
  if (intrinsic == Intrinsic::store) return call->args.size() / 4;
  return intrinsic ? traits_of(*intrinsic).attributes : 0;
}

std::vector<Expr> attributes_of(const Call* call) {
  std::vector<Expr> attributes;
  for (size_t i = call->args.size() - attribute_count(call); i < call->args.size(); ++i) {
    const auto* copies = call->args[i].as<Broadcast>();
    attributes.push_back(copies != nullptr ? copies->value : call->args[i]);
  }
  return attributes;
}

int64_t number_of(const Call* call, size_t attribute) {
  return attributes_of(call).at(attribute).as<IntImm>()->value;
}

std::string text_of(const Call* call, size_t attribute) {
  return attributes_of(call).at(attribute).as<StringImm>()->value;
}

Expr as_one(const Values& values) {
  return values.size() == 1 ? values[0] : call_to(Intrinsic::tuple, values[0].type(), values);
}

Values values_of(const Expr& e) {
  return intrinsic_of(e) == Intrinsic::tuple ? operands_of(e) : Values{e};
}

Expr load_call(Type type, const std::string& buffer, const Expr& offset, const Expr& mask) {
  if (type.is_bool()) return load_call(u8, buffer, offset, mask) != 0;
  return call_to(Intrinsic::load, type, {offset, mask}, {Expr(buffer)});
}

Expr hidden(const Expr& value) {
  return call_to(Intrinsic::opaque, value.type(), {value});
}

Expr atomic_addend(const Expr& value, Adding how) {
  return call_to(Intrinsic::atomic_add, value.type(), {value}, {static_cast<int>(how)});
}

bool can_add_atomically(Type type) {
  return type.is_float() || type.bits() >= 32;
}

ScanOperands scan_operands(const Call& call) {
  const std::vector<Expr> v = operands_of(&call);
  const auto terms = v.begin() + 1 + static_cast<ptrdiff_t>(v.size() / 2);
  return {v[1], {v.begin() + 2, terms}, {terms, v.end()}};
}

uint32_t fault_code(const std::string& message) {
  return rt::crc32(message) | 1;
}

Expr lane_of(const Expr& vector, int lane) {
  if (vector.type().is_scalar()) return vector;
  if (const auto* copies = vector.as<Broadcast>();
      copies != nullptr && copies->value.type().is_scalar())
    return copies->value;
  return call_to(Intrinsic::lane_of, vector.type().element_of(), {vector, lane});
}

Expr from_lanes(const std::vector<Expr>& lanes) {
  if (lanes.size() == 1) return lanes[0];
  return call_to(Intrinsic::from_lanes, lanes[0].type().with_lanes(static_cast<int>(lanes.size())),
                 lanes);
}

Expr shuffle_call(const Expr& value, const Expr& source, int width) {
  return call_to(Intrinsic::shuffle, value.type(), {value, source}, {width});
}

Expr ballot_call(const Expr& predicate, int width) {
  return call_to(Intrinsic::ballot, u32, {predicate}, {width});
}

Stmt sync_statement(int width) {
  return Evaluate::make(call_to(Intrinsic::sync, i32, {}, {width}));
}

int width_of(const Call* call) {
  return static_cast<int>(number_of(call));
}

bool is_collective(const Call* call) {
  const std::optional<Intrinsic> intrinsic = intrinsic_of(call);
  return intrinsic >= Intrinsic::all_reduce && intrinsic <= Intrinsic::sync;
}

}  // namespace heddle::ir
