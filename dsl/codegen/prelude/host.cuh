// For the simulator: the primitives of device.cuh in plain C++.
// Everything is inlined, so that each memory instruction of a kernel has a call site of its own.
#define HEDDLE_FUNCTION __attribute__((always_inline)) inline
// Long arithmetic is not, since a copy for each lane takes seconds to compile.
#define HEDDLE_LONG_FUNCTION __attribute__((noinline))
#define HEDDLE_KERNEL(...) static
#define HEDDLE_UNROLL
// NOLINTNEXTLINE(bugprone-macro-parentheses): it takes a name
#define HEDDLE_EACH_LANE(i, count, ...) \
  for (int i = 0; i < (count); ++i) __VA_ARGS__
#define HEDDLE_LIBM(name) __builtin_##name

namespace heddle {

static thread_local Machine* machine;

// Calls a kernel with arguments as cuLaunchKernel takes them.
template <typename... Parameters>
void enter(void (*kernel)(Parameters...), Machine* on, void** arguments) {
  struct InOrder {
    InOrder(void (*call)(Parameters...), Parameters... values) { call(values...); }
  };
  machine = on;
  InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

HEDDLE_FUNCTION int thread_index() {
  return machine->thread;
}
HEDDLE_FUNCTION int block_index() {
  return machine->block;
}
HEDDLE_FUNCTION u8* shared_memory() {
  return machine->shared;
}
HEDDLE_FUNCTION void copy_bytes(void* to, const void* from, int count) {
  __builtin_memcpy(to, from, count);
}

template <typename T>
HEDDLE_FUNCTION T opaque(T value) {
  return value;
}

template <int kBytes>
HEDDLE_FUNCTION Chunk<kBytes> load_chunk(const void* address, bool active) {
  Chunk<kBytes> chunk{};
  machine->access(machine, address, kBytes, active, Machine::Access::load);
  if (active) copy_bytes(&chunk, address, kBytes);
  return chunk;
}

template <int kBytes>
HEDDLE_FUNCTION void store_chunk(void* address, Chunk<kBytes> chunk, bool active) {
  machine->access(machine, address, kBytes, active, Machine::Access::store);
  if (active) copy_bytes(address, &chunk, kBytes);
}

HEDDLE_FUNCTION Chunk<16> load_chunk_once(const void* address, bool active) {
  return load_chunk<16>(address, active);
}
HEDDLE_FUNCTION void store_chunk_once(void* address, Chunk<16> chunk, bool active) {
  store_chunk(address, chunk, active);
}

HEDDLE_FUNCTION void prefetch(const void* address, bool active) {
  machine->access(machine, address, 1, active, Machine::Access::prefetch);
}

HEDDLE_FUNCTION bool claim(u32* word, u32 value) {
  return __sync_bool_compare_and_swap(word, 0, value);
}

template <int kF>
HEDDLE_FUNCTION u32 twice(Half<kF> value) {
  return value.bits;
}
HEDDLE_FUNCTION void wait_for_earlier_kernels() {}

HEDDLE_FUNCTION u64 load_latest(const u64* address) {
  const Chunk<8> chunk = load_chunk<8>(address, true);
  return u64{chunk.words[1]} << 32 | chunk.words[0];
}
HEDDLE_FUNCTION void store_at_once(u64* address, u64 word) {
  store_chunk<8>(address, {{u32(word), u32(word >> 32)}}, true);
}
HEDDLE_FUNCTION void fence() {}
HEDDLE_FUNCTION void keep_loads_before() {}
HEDDLE_FUNCTION void let_other_blocks_run(bool waits) {
  machine->pause(machine, waits);
}

HEDDLE_FUNCTION void sync_block() {
  machine->meet(machine, 0, 0);
}
template <int kThreads>
HEDDLE_FUNCTION void sync_first() {
  machine->meet(machine, 0, kThreads << 1);
}
HEDDLE_FUNCTION bool sync_block_any(bool vote) {
  const u32* votes = machine->meet(machine, 0, vote ? 1 : 0);
  u32 any = 0;
  for (int lane = 0; lane < 32; ++lane) any |= votes[lane];
  return any != 0;
}
HEDDLE_FUNCTION void sync_cluster() {
  machine->meet_cluster(machine);
}
HEDDLE_FUNCTION void wait_for_cluster() {
  sync_cluster();
}
template <typename T>
HEDDLE_FUNCTION T* in_block(T* address, int rank) {
  return static_cast<T*>(machine->in_block(machine, address, rank));
}
HEDDLE_FUNCTION void sync_lanes(u32 members) {
  machine->meet(machine, members, 0);
}
HEDDLE_FUNCTION u32 shuffle_word(u32 members, u32 word, int source, int width) {
  const int first = thread_index() % 32 & -width;
  return machine->meet(machine, members, word)[first + (source & (width - 1))];
}
HEDDLE_FUNCTION u32 ballot_word(u32 members, bool vote) {
  const u32* votes = machine->meet(machine, members, vote ? 1 : 0);
  u32 word = 0;
  for (int lane = 0; lane < 32; ++lane) word |= (votes[lane] & 1) << lane;
  return word & members;
}

HEDDLE_FUNCTION u32 lanes_with_word(u32 word) {
  const u32* words = machine->meet(machine, ~0U, word);
  u32 lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= (words[lane] == word ? 1U : 0U) << lane;
  return lanes;
}
HEDDLE_FUNCTION u32 lanes_matching(i64 key) {
  const u32 low = lanes_with_word(u32(key));
  return low & lanes_with_word(u32(key >> 32));
}

HEDDLE_FUNCTION u32 multiply_high(u32 a, u32 b) {
  return u64{a} * b >> 32;
}
HEDDLE_FUNCTION u64 multiply_high(u64 a, u64 b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}
HEDDLE_FUNCTION int count_ones(u64 bits) {
  return __builtin_popcountll(bits);
}
HEDDLE_FUNCTION int count_high_zeros(u64 bits) {
  return bits == 0 ? 64 : __builtin_clzll(bits);
}
HEDDLE_FUNCTION int count_high_zeros(u32 bits) {
  return count_high_zeros(u64{bits}) - 32;
}

inline float fast_exp2(float x) {
  return __builtin_exp2f(x);
}
inline float fast_inverse(float x) {
  return 1 / x;
}
inline float fast_inverse_sqrt(float x) {
  return 1 / __builtin_sqrtf(x);
}
template <int kBits, bool kIsSigned>
inline u32 saturated(float x) {
  constexpr i64 kMost = (i64{1} << (kIsSigned ? kBits - 1 : kBits)) - 1,
                kLeast = kIsSigned ? -kMost - 1 : 0;
  const double wide = x;
  return __builtin_isnan(x) ? 0 : u32(wide >= kMost ? kMost : wide <= kLeast ? kLeast : i64(wide));
}
inline float min_float(float a, float b) {
  return __builtin_isnan(a) || a < b || (a == b && __builtin_signbit(a)) ? a : b;
}
inline float max_float(float a, float b) {
  return -min_float(-a, -b);
}

template <int kF>
u32 pair_of(double low, double high) {
  return machine->round_to_half(low, kF) | u32{machine->round_to_half(high, kF)} << 16;
}
template <int kF>
float half_of(u32 pair, int which) {
  return static_cast<float>(machine->half_value(pair >> 16 * which & 0xFFFF, kF));
}

// An inexact sum is made odd, so that rounding it to 16 bits rounds only once.
inline double sum_to_odd(double a, double b) {
  double sum = a + b;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  u64 bits = 0;
  copy_bytes(&bits, &sum, sizeof bits);
  if (error < 0 || error > 0) bits = ((error < 0) == (sum < 0) ? bits : bits - 1) | 1;
  copy_bytes(&sum, &bits, sizeof bits);
  return sum;
}

template <int kF>
u32 pair_fma(u32 a, u32 b, u32 c) {
  const auto half = [&](int which) {
    return sum_to_odd(double{half_of<kF>(a, which)} * half_of<kF>(b, which), half_of<kF>(c, which));
  };
  return pair_of<kF>(half(0), half(1));
}

#define HEDDLE_ON_PAIR(name, result)                                         \
  template <int kF>                                                          \
  u32 name(u32 first, u32 second) {                                          \
    const auto half = [](float a, float b) { return result; };               \
    return pair_of<kF>(half(half_of<kF>(first, 0), half_of<kF>(second, 0)),  \
                       half(half_of<kF>(first, 1), half_of<kF>(second, 1))); \
  }
HEDDLE_ON_PAIR(pair_add, double{a} + b)
HEDDLE_ON_PAIR(pair_sub, double{a} - b)
HEDDLE_ON_PAIR(pair_mul, double{a} * b)
HEDDLE_ON_PAIR(pair_min, min_float(a, b))
HEDDLE_ON_PAIR(pair_max, max_float(a, b))

// One thread runs at a time, so every add is atomic.
template <typename T>
void add_now(T& sum, T value) {
  sum += value;
}
template <int kF>
void add_now(Half<kF>& sum, Half<kF> value) {
  sum.bits = u16(pair_add<kF>(sum.bits, value.bits));
}

template <typename T>
HEDDLE_FUNCTION void add_element(T* address, T value, bool active) {
  machine->access(machine, address, sizeof(T), active, Machine::Access::store);
  if (active) add_now(*address, value);
}
HEDDLE_FUNCTION u32 add_and_fetch_old(u32* address, u32 value) {
  add_element(address, value, true);
  return *address - value;
}
HEDDLE_FUNCTION u32 add_unless_zero(u32* address, u32 value) {
  return value != 0 ? add_and_fetch_old(address, value) : 1;
}
HEDDLE_FUNCTION void set_bits(u32* address, u32 bits) {
  add_element(address, 0U, true);
  *address |= bits;
}
HEDDLE_FUNCTION void raise_to(u32* address, u32 value) {
  if (add_and_fetch_old(address, 0) < value) *address = value;
}
HEDDLE_FUNCTION u32 set_if_zero_and_fetch_old(u32* address, u32 value) {
  const u32 before = add_and_fetch_old(address, 0);
  if (before == 0) *address = value;
  return before;
}
template <int kBytes, typename T>
HEDDLE_FUNCTION void add_chunk(T* address, Chunk<kBytes> chunk, bool active) {
  machine->access(machine, address, kBytes, active, Machine::Access::store);
  T values[kBytes / sizeof(T)];
  copy_bytes(values, &chunk, kBytes);
  for (const T& value : values) {
    if (active) add_now(*address++, value);
  }
}

}  // namespace heddle
