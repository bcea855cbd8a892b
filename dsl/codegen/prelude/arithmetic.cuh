// Vectors, and Halide's arithmetic on scalars and vectors.
// NOLINTBEGIN(bugprone-macro-parentheses): the macros take names, types and operators
#define HEDDLE_EACH(i, count) HEDDLE_UNROLL for (int i = 0; i < (count); ++i)

namespace heddle {

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;
template <typename T>
constexpr bool kIsHalf = kSame<T, bf16> || kSame<T, f16>;

template <typename To, typename From>
HEDDLE_FUNCTION To bit_cast(From from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  copy_bytes(&to, &from, sizeof(To));
  return to;
}

template <typename T, int N, bool kIsPacked = sizeof(T) < 4 && !kSame<T, bool>>
struct Vec {
  T data[N];

  HEDDLE_FUNCTION T operator[](int i) const { return data[i]; }
  HEDDLE_FUNCTION void set(int i, T value) { data[i] = value; }
};

// Narrow lanes share 32-bit registers, as they come from memory and as packed instructions take
// them.
template <typename T, int N>
struct Vec<T, N, true> {
  static constexpr int kPerWord = 4 / sizeof(T), kBits = 8 * sizeof(T);
  static constexpr int kWords = (N + kPerWord - 1) / kPerWord;
  u32 data[kWords];

  HEDDLE_FUNCTION T operator[](int i) const {
    Chunk<sizeof(T)> lane;
    lane.words[0] = data[i / kPerWord] >> i % kPerWord * kBits;
    return bit_cast<T>(lane);
  }
  HEDDLE_FUNCTION void set(int i, T value) {
    const int shift = i % kPerWord * kBits;
    u32& word = data[i / kPerWord];
    word &= ~(((1U << kBits) - 1) << shift);
    word |= u32{bit_cast<Chunk<sizeof(T)>>(value).words[0]} << shift;
  }
};

// A mask whose first `count` lanes are on.
template <int N>
struct First {
  int count;
};

// A scalar operand stands for each lane.
template <typename T>
constexpr int kLanes = 0;
template <typename T, int N>
constexpr int kLanes<Vec<T, N>> = N;
template <int N>
constexpr int kLanes<First<N>> = N;

template <typename T>
HEDDLE_FUNCTION T lane_of(T scalar, int /*lane*/) {
  return scalar;
}
template <typename T, int N>
HEDDLE_FUNCTION T lane_of(const Vec<T, N>& vector, int lane) {
  return vector[lane];
}
template <int N>
HEDDLE_FUNCTION bool lane_of(First<N> mask, int lane) {
  return lane < mask.count;
}

template <int N, typename T>
HEDDLE_FUNCTION Vec<T, N> splat(T value) {
  Vec<T, N> vector{};
  HEDDLE_EACH_LANE(i, N, vector.set(i, value));
  return vector;
}
template <int N, typename T>
HEDDLE_FUNCTION Vec<T, N> ramp(T first, T step) {
  Vec<T, N> vector{};
  HEDDLE_EACH_LANE(i, N, vector.set(i, T(first + step * i)));
  return vector;
}
template <typename T, typename... Rest>
HEDDLE_FUNCTION auto from_lanes(T first, Rest... rest) {
  const T lanes[] = {first, rest...};
  Vec<T, 1 + sizeof...(Rest)> vector{};
  HEDDLE_EACH_LANE(i, 1 + int{sizeof...(Rest)}, vector.set(i, lanes[i]));
  return vector;
}

template <bool kHolds>
struct Only {};
template <>
struct Only<true> {
  using If = int;
};

// Extends a function or an operator to vectors. Operands that are vectors have the same lanes, so
// or-ing their counts gives that count.
#define HEDDLE_LANES(name)                                                            \
  template <typename... A, int N = (kLanes<A> | ...), typename Only<(N > 0)>::If = 0> \
  HEDDLE_FUNCTION auto name(const A&... a) {                                          \
    Vec<decltype(name(lane_of(a, 0)...)), N> result{};                                \
    HEDDLE_EACH_LANE(i, N, result.set(i, name(lane_of(a, i)...)));                    \
    return result;                                                                    \
  }
#define HEDDLE_LANES_INFIX(op, Result)                                                             \
  template <typename A, typename B, int N = kLanes<A> | kLanes<B>, typename Only<(N > 0)>::If = 0> \
  HEDDLE_FUNCTION auto operator op(const A& a, const B& b) {                                       \
    using T = Result;                                                                              \
    Vec<T, N> result{};                                                                            \
    HEDDLE_EACH_LANE(i, N, result.set(i, T(lane_of(a, i) op lane_of(b, i))));                      \
    return result;                                                                                 \
  }

// bf16 and f16: each operation rounds once, two lanes to an instruction.
#define HEDDLE_HALF(name, on_pair)                                                              \
  template <int kF>                                                                             \
  HEDDLE_FUNCTION Half<kF> name(Half<kF> a, Half<kF> b) {                                       \
    return {u16(on_pair<kF>(twice(a), twice(b)))};                                              \
  }                                                                                             \
  template <int kF, int N>                                                                      \
  HEDDLE_FUNCTION Vec<Half<kF>, N> name(const Vec<Half<kF>, N>& a, const Vec<Half<kF>, N>& b) { \
    Vec<Half<kF>, N> result;                                                                    \
    HEDDLE_EACH_LANE(i, decltype(result)::kWords,                                               \
                     result.data[i] = on_pair<kF>(a.data[i], b.data[i]));                       \
    return result;                                                                              \
  }
HEDDLE_HALF(operator+, pair_add)
HEDDLE_HALF(operator-, pair_sub)
HEDDLE_HALF(operator*, pair_mul)
HEDDLE_HALF(min, pair_min)
HEDDLE_HALF(max, pair_max)

template <int kF>
HEDDLE_FUNCTION Half<kF> fused_multiply_add(Half<kF> a, Half<kF> b, Half<kF> c) {
  return {u16(pair_fma<kF>(a.bits, b.bits, c.bits))};
}
template <int kF, int N>
HEDDLE_FUNCTION Vec<Half<kF>, N> fused_multiply_add(const Vec<Half<kF>, N>& a,
                                                    const Vec<Half<kF>, N>& b,
                                                    const Vec<Half<kF>, N>& c) {
  Vec<Half<kF>, N> result;
  HEDDLE_EACH_LANE(i, decltype(result)::kWords,
                   result.data[i] = pair_fma<kF>(a.data[i], b.data[i], c.data[i]));
  return result;
}

HEDDLE_LANES_INFIX(+, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(-, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(*, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(/, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(&, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(|, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(^, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(<<, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(>>, decltype(lane_of(a, 0)))
HEDDLE_LANES_INFIX(<, bool)
HEDDLE_LANES_INFIX(<=, bool)
HEDDLE_LANES_INFIX(==, bool)
HEDDLE_LANES_INFIX(!=, bool)

template <typename T>
using IfScalar = typename Only<kLanes<T> == 0>::If;

template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T invert(T a) {
  if constexpr (kSame<T, bool>) {
    return !a;
  } else {
    return T(~a);
  }
}
HEDDLE_LANES(invert)

// a == b for integers, in a form that no compiler takes for that, even where one is constant.
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION bool have_same_bits(T a, T b) {
  const u32 differing = u32(a ^ b) | (sizeof(T) == 8 ? u32(u64(a ^ b) >> 32) : 0);
  return opaque(int(differing * 3)) == 0;
}
HEDDLE_LANES(have_same_bits)
HEDDLE_LANES(opaque)

// NaN wins, and -0 is less than 0. For Hopper, ptxas 13.0 can get a comparison wrong that it merges
// with a 16-bit minimum or maximum, so narrow integers take those of 32 bits.
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T min(T a, T b) {
  if constexpr (kSame<T, float>) return min_float(a, b);
  if constexpr (kSame<T, double>)
    return a != a || a < b || (a == b && bit_cast<i64>(a) < 0) ? a : b;
  if constexpr (sizeof(T) < 4) return T(min(opaque(int(a)), opaque(int(b))));
  return a < b ? a : b;
}
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T max(T a, T b) {
  if constexpr (kSame<T, float>) return max_float(a, b);
  if constexpr (kSame<T, double>) return -min(-a, -b);
  if constexpr (sizeof(T) < 4) return T(max(opaque(int(a)), opaque(int(b))));
  return a < b ? b : a;
}
HEDDLE_LANES(min)
HEDDLE_LANES(max)

// Both sides are evaluated, as in Halide.
#ifndef HEDDLE_CHOOSE
#define HEDDLE_CHOOSE(condition, a, b) ((condition) ? (a) : (b))
#endif
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T select(bool condition, T a, T b) {
  return HEDDLE_CHOOSE(condition, a, b);
}
HEDDLE_LANES(select)
template <typename T, int N>
HEDDLE_FUNCTION Vec<T, N> select(const bool& condition, const Vec<T, N>& a, const Vec<T, N>& b) {
  Vec<T, N> result;
  // A loop, since a call for each word costs a row update 15 more registers.
  HEDDLE_EACH(i, int{sizeof a.data / sizeof a.data[0]}) {
    result.data[i] = HEDDLE_CHOOSE(condition, a.data[i], b.data[i]);
  }
  return result;
}

// C++ lets a compiler take for granted that signed integers do not overflow.
#define HEDDLE_WRAPPING(name, op)                                      \
  template <typename T, IfScalar<T> = 0>                               \
  HEDDLE_FUNCTION T name(T a, T b) {                                   \
    return sizeof(T) == 8 ? T(u64(a) op u64(b)) : T(u32(a) op u32(b)); \
  }                                                                    \
  HEDDLE_LANES(name)
HEDDLE_WRAPPING(wrapping_add, +)
HEDDLE_WRAPPING(wrapping_sub, -)
HEDDLE_WRAPPING(wrapping_mul, *)

// The lanes that count up from `first` and are less than `end`.
template <int N>
HEDDLE_FUNCTION First<N> lanes_before(int first, int end) {
  return {int(min(u32(max(end, first)) - u32(first), u32{N}))};
}

// The remainder is never negative, and a divisor of 0 gives 0.
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T euclidean_mod(T a, T b) {
  if (b == 0 || (b < 0 && b == T(-1))) return 0;
  const T rest = a % b;
  return rest >= 0 ? rest : T(b < 0 ? rest - b : rest + b);
}
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T euclidean_div(T a, T b) {
  if (b == 0 || (b < 0 && b == T(-1))) return wrapping_mul(a, b);
  return T(a / b + (a % b >= 0 ? 0 : b < 0 ? 1 : -1));
}
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T mod_round_to_zero(T a, T b) {
  return a % b;
}
// a >= 0, divided by the number from which the host made `magic` and `shift`.
template <typename T, typename Bits, IfScalar<T> = 0>
HEDDLE_FUNCTION T divide(T a, Bits magic, int shift) {
  return T((multiply_high(Bits(a), magic) + Bits(a)) >> shift);
}
HEDDLE_LANES(euclidean_mod)
HEDDLE_LANES(euclidean_div)
HEDDLE_LANES(mod_round_to_zero)
HEDDLE_LANES(divide)

template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T popcount(T a) {
  return T(count_ones(u64(a) & ~0ULL >> (64 - 8 * sizeof(T))));
}
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T count_leading_zeros(T a) {
  if constexpr (sizeof(T) == 4) return T(count_high_zeros(u32(a)));
  return T(min(count_high_zeros(u64(a) << (64 - 8 * sizeof(T))), int{8 * sizeof(T)}));
}
template <typename T, IfScalar<T> = 0>
HEDDLE_FUNCTION T count_trailing_zeros(T a) {
  return popcount(T(~u64(a) & (u64(a) - 1)));
}
HEDDLE_LANES(popcount)
HEDDLE_LANES(count_leading_zeros)
HEDDLE_LANES(count_trailing_zeros)

namespace flags {
// The bytes that are not 0.
template <typename Byte, int N>
HEDDLE_FUNCTION int count(const Vec<Byte, N>& bytes) {
  constexpr u32 kLowBits = 0x7F7F7F7F;
  u32 marks = 0;
  int total = 0;
  HEDDLE_EACH(i, N / 4) {
    const u32 word = bytes.data[i];
    marks = marks >> 1 | ((((word & kLowBits) + kLowBits) | word) & ~kLowBits);
    if (i % 8 < 7 && i + 1 < N / 4) continue;
    total += count_ones(marks);
    marks = 0;
  }
  return total;
}
}  // namespace flags

#define HEDDLE_MATH(name, libm)                                           \
  template <typename T, typename... More,                                 \
            typename Only<(kLanes<T> | ... | kLanes<More>) == 0>::If = 0> \
  HEDDLE_FUNCTION T name(T x, More... more) {                             \
    if constexpr (kSame<T, float>) {                                      \
      return HEDDLE_LIBM(libm##f)(x, more...);                            \
    } else {                                                              \
      return HEDDLE_LIBM(libm)(x, more...);                               \
    }                                                                     \
  }                                                                       \
  HEDDLE_LANES(name)
HEDDLE_MATH(abs, fabs)
HEDDLE_MATH(acos, acos)
HEDDLE_MATH(acosh, acosh)
HEDDLE_MATH(asin, asin)
HEDDLE_MATH(asinh, asinh)
HEDDLE_MATH(atan, atan)
HEDDLE_MATH(atan2, atan2)
HEDDLE_MATH(atanh, atanh)
HEDDLE_MATH(ceil, ceil)
HEDDLE_MATH(cos, cos)
HEDDLE_MATH(cosh, cosh)
HEDDLE_MATH(erf, erf)
HEDDLE_MATH(erfc, erfc)
HEDDLE_MATH(exp, exp)
HEDDLE_MATH(exp2, exp2)
HEDDLE_MATH(expm1, expm1)
HEDDLE_MATH(floor, floor)
HEDDLE_MATH(fmod, fmod)
HEDDLE_MATH(fused_multiply_add, fma)
HEDDLE_MATH(log, log)
HEDDLE_MATH(log1p, log1p)
HEDDLE_MATH(log2, log2)
HEDDLE_MATH(pow, pow)
HEDDLE_MATH(round, rint)
HEDDLE_MATH(sin, sin)
HEDDLE_MATH(sinh, sinh)
HEDDLE_MATH(sqrt, sqrt)
HEDDLE_MATH(tan, tan)
HEDDLE_MATH(tanh, tanh)
HEDDLE_MATH(trunc, trunc)
HEDDLE_LANES(fast_exp2)
HEDDLE_LANES(fast_inverse)
HEDDLE_LANES(fast_inverse_sqrt)

// A 16-bit float is converted only to and from f32.
template <typename T>
constexpr int kFractionBits = kSame<T, bf16> ? 7 : 10;

template <typename To, typename From>
HEDDLE_FUNCTION auto convert(const From& from) {
  constexpr int kN = kLanes<From>;
  using T = decltype(lane_of(from, 0));
  if constexpr (kN == 0 && kIsHalf<To>) {
    return To{u16(pair_of<kFractionBits<To>>(from, 0))};
  } else if constexpr (kN == 0 && kIsHalf<T>) {
    return half_of<kFractionBits<T>>(from.bits, 0);
  } else if constexpr (kN == 0 && kSame<T, i8> && sizeof(To) > 1) {
    // NVRTC 13.0 can make a float of the whole 16-bit register that holds an i8.
    return To(opaque(int(from)));
  } else if constexpr (kN == 0 && kSame<T, float> && sizeof(To) <= 4 && !kSame<To, float> &&
                       !kSame<To, bool>) {
    return To(saturated<8 * sizeof(To), (To(-1) < 0)>(from));
  } else if constexpr (kN == 0) {
    return To(from);
  } else {
    Vec<To, kN> result{};
    if constexpr (kIsHalf<To>) {
      HEDDLE_EACH_LANE(
          i, decltype(result)::kWords,
          result.data[i] = pair_of<kFractionBits<To>>(from[2 * i], from[min(2 * i + 1, kN - 1)]));
    } else if constexpr (kIsHalf<T>) {
      HEDDLE_EACH_LANE(i, kN, result.set(i, half_of<kFractionBits<T>>(from.data[i / 2], i % 2)));
    } else {
      HEDDLE_EACH_LANE(i, kN, result.set(i, convert<To>(lane_of(from, i))));
    }
    return result;
  }
}

}  // namespace heddle
// NOLINTEND(bugprone-macro-parentheses)
