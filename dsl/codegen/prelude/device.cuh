// The primitives, in PTX. host.cuh has the same ones for the simulator.
#define HEDDLE_FUNCTION __device__ __forceinline__
#define HEDDLE_LONG_FUNCTION HEDDLE_FUNCTION
#define HEDDLE_KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__)
#define HEDDLE_UNROLL _Pragma("unroll")
#define HEDDLE_EACH_LANE(i, count, ...) \
  each_lane<(count)>([&](int i) __attribute__((always_inline)) { __VA_ARGS__; })
#define HEDDLE_LIBM(name) ::name

namespace heddle {

// No loop, since NVRTC's time grows with the square of the number of loops that it unrolls.
template <int kCount, typename Body>
HEDDLE_FUNCTION void each_lane(const Body& body) {
  if constexpr (kCount > 1) each_lane<kCount - 1>(body);
  body(kCount - 1);
}

HEDDLE_FUNCTION int thread_index() {
  return threadIdx.x;
}
HEDDLE_FUNCTION int block_index() {
  return blockIdx.x;
}
HEDDLE_FUNCTION u8* shared_memory() {
  extern __shared__ Chunk<16> arena[];
  return reinterpret_cast<u8*>(arena);
}
HEDDLE_FUNCTION void copy_bytes(void* to, const void* from, int count) {
  memcpy(to, from, count);
}

// Keeps the compiler from taking a value apart again.
HEDDLE_FUNCTION int opaque(int value) {
  asm("" : "+r"(value));
  return value;
}
HEDDLE_FUNCTION i64 opaque(i64 value) {
  asm("" : "+l"(value));
  return value;
}
template <typename T>
HEDDLE_FUNCTION T* opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// In place of `?:`, for a kernel whose choice between 1 and -0 ptxas would get wrong.
template <typename T>
HEDDLE_FUNCTION T choose_bits(bool condition, T a, T b) {
  return condition ? a : b;
}
HEDDLE_FUNCTION float choose_bits(bool condition, float a, float b) {
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; selp.b32 %0, %0, %1, p; }"
      : "+f"(a)
      : "f"(b), "r"(int{condition}));
  return a;
}

// A predicated instruction, not a branch, so that the loads after it need not wait. It is volatile,
// so that the compiler does not sink it to its first use. It is not ld.global.nc, which may be
// moved above the wait for an earlier kernel.
#define HEDDLE_IF(active, instruction) \
  "{ .reg .pred p; setp.ne.b32 p, " active ", 0; @p " instruction "; }"

template <int kBytes>
HEDDLE_FUNCTION Chunk<kBytes> load_chunk(const void* address, bool active) {
  Chunk<kBytes> chunk{};
  auto& w = chunk.words;
  const int on = active;
  if constexpr (kBytes == 1) {
    u16 byte = 0;
    asm volatile(HEDDLE_IF("%2", "ld.global.u8 %0, [%1]")
                 : "+h"(byte)
                 : "l"(address), "r"(on)
                 : "memory");
    w[0] = byte;
  } else if constexpr (kBytes == 2) {
    asm volatile(HEDDLE_IF("%2", "ld.global.b16 %0, [%1]")
                 : "+h"(w[0])
                 : "l"(address), "r"(on)
                 : "memory");
  } else if constexpr (kBytes == 4) {
    asm volatile(HEDDLE_IF("%2", "ld.global.b32 %0, [%1]")
                 : "+r"(w[0])
                 : "l"(address), "r"(on)
                 : "memory");
  } else if constexpr (kBytes == 8) {
    asm volatile(HEDDLE_IF("%3", "ld.global.v2.b32 {%0, %1}, [%2]")
                 : "+r"(w[0]), "+r"(w[1])
                 : "l"(address), "r"(on)
                 : "memory");
  } else {
    asm volatile(HEDDLE_IF("%5", "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
                 : "l"(address), "r"(on)
                 : "memory");
  }
  return chunk;
}

// For shared memory.
template <int kBytes>
HEDDLE_FUNCTION Chunk<kBytes> load_chunk(void* address, bool active) {
  Chunk<kBytes> chunk{};
  if (active) chunk = *static_cast<Chunk<kBytes>*>(address);
  return chunk;
}

template <int kBytes>
HEDDLE_FUNCTION void store_chunk(void* address, Chunk<kBytes> chunk, bool active) {
  if (active) *static_cast<Chunk<kBytes>*>(address) = chunk;
}

// Global memory that will not be needed again soon, and so is the first to leave L2.
HEDDLE_FUNCTION Chunk<16> load_chunk_once(const void* address, bool active) {
  Chunk<16> chunk{};
  auto& w = chunk.words;
  asm volatile(HEDDLE_IF("%5", "ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4]")
               : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
               : "l"(address), "r"(int{active})
               : "memory");
  return chunk;
}
HEDDLE_FUNCTION void store_chunk_once(void* address, Chunk<16> chunk, bool active) {
  const auto& w = chunk.words;
  asm volatile(HEDDLE_IF("%5", "st.global.cs.v4.b32 [%0], {%1, %2, %3, %4}")::"l"(address),
               "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(int{active})
               : "memory");
}

HEDDLE_FUNCTION void prefetch(const void* address, bool active) {
  if (active) asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// True for the one thread that turns the word from 0 into `value`. Looking first spares a million
// threads with the same fault an atomic each.
HEDDLE_FUNCTION bool claim(u32* word, u32 value) {
  return __ldca(word) == 0 && atomicCAS(word, 0, value) == 0;
}

// What blocks of one launch say to each other. These two go past L1.
HEDDLE_FUNCTION u64 load_latest(const u64* address) {
  u64 word;
  asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(address) : "memory");
  return word;
}
HEDDLE_FUNCTION void store_at_once(u64* address, u64 word) {
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(address), "l"(word) : "memory");
}
HEDDLE_FUNCTION void fence() {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}
// It only signals a profiler, but ptxas moves no load past it.
HEDDLE_FUNCTION void keep_loads_before() {
  asm volatile("pmevent 0;" ::: "memory");
}
// Marks for the simulator where other blocks may come between.
HEDDLE_FUNCTION void let_other_blocks_run(bool /*waits*/) {}

// Lets the next kernel's blocks start, so that its launch costs no time, once the last has ended.
HEDDLE_FUNCTION void wait_for_earlier_kernels() {
  if constexpr (__CUDA_ARCH__ >= 900) asm volatile("griddepcontrol.wait;" ::: "memory");
}

HEDDLE_FUNCTION void sync_block() {
  __syncthreads();
}
// Of the first threads of the block alone.
template <int kThreads>
HEDDLE_FUNCTION void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}
HEDDLE_FUNCTION bool sync_block_any(bool vote) {
  return __syncthreads_or(vote) != 0;
}
#if __CUDA_ARCH__ >= 900
// The first orders no memory, so it does not wait for loads that are under way.
HEDDLE_FUNCTION void wait_for_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
HEDDLE_FUNCTION void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
// The same place in the shared memory of another block of the cluster.
template <typename T>
HEDDLE_FUNCTION T* in_block(T* address, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
  return address;
}
#else
template <typename T>
HEDDLE_FUNCTION T* in_block(T* address, int rank);
#endif
HEDDLE_FUNCTION void sync_lanes(u32 members) {
  __syncwarp(members);
}
HEDDLE_FUNCTION u32 shuffle_word(u32 members, u32 word, int source, int width) {
  return __shfl_sync(members, word, source, width);
}
HEDDLE_FUNCTION u32 ballot_word(u32 members, bool vote) {
  return __ballot_sync(members, vote);
}

// The lanes of the warp whose `key` is this lane's.
HEDDLE_FUNCTION u32 lanes_matching(i64 key) {
  return __match_any_sync(~0U, key);
}

HEDDLE_FUNCTION u32 multiply_high(u32 a, u32 b) {
  return __umulhi(a, b);
}
HEDDLE_FUNCTION u64 multiply_high(u64 a, u64 b) {
  return __umul64hi(a, b);
}
HEDDLE_FUNCTION int count_ones(u64 bits) {
  return __popc(u32(bits)) + __popc(u32(bits >> 32));
}
HEDDLE_FUNCTION int count_high_zeros(u32 bits) {
  return __clz(bits);
}
HEDDLE_FUNCTION int count_high_zeros(u64 bits) {
  return __clzll(bits);
}

#define HEDDLE_FLOAT_INSTRUCTION(name, instruction) \
  HEDDLE_FUNCTION float name(float x) {             \
    asm(instruction " %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                       \
  }
HEDDLE_FLOAT_INSTRUCTION(fast_exp2, "ex2.approx.ftz.f32")
HEDDLE_FLOAT_INSTRUCTION(fast_inverse, "rcp.approx.ftz.f32")
HEDDLE_FLOAT_INSTRUCTION(fast_inverse_sqrt, "rsqrt.approx.f32")

// The bits of an integer of that width, towards 0 and within its range. NaN gives 0.
template <int kBits, bool kIsSigned>
HEDDLE_FUNCTION u32 saturated(float x) {
  u32 bits;
  if constexpr (kBits == 32 && kIsSigned) asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  if constexpr (kBits == 32 && !kIsSigned) asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  if constexpr (kBits == 16 && kIsSigned) asm("cvt.rzi.s16.f32 %0, %1;" : "=r"(bits) : "f"(x));
  if constexpr (kBits == 16 && !kIsSigned) asm("cvt.rzi.u16.f32 %0, %1;" : "=r"(bits) : "f"(x));
  if constexpr (kBits == 8 && kIsSigned) asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(bits) : "f"(x));
  if constexpr (kBits == 8 && !kIsSigned) asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

HEDDLE_FUNCTION float min_float(float a, float b) {
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
HEDDLE_FUNCTION float max_float(float a, float b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

// Two 16-bit floats in a word. `kF` is their number of fraction bits.
#define HEDDLE_ON_PAIR(instruction, operands, ...)                        \
  u32 result;                                                             \
  if constexpr (kF == 7) {                                                \
    asm(instruction ".bf16x2" operands ";" : "=r"(result) : __VA_ARGS__); \
  } else {                                                                \
    asm(instruction ".f16x2" operands ";" : "=r"(result) : __VA_ARGS__);  \
  }                                                                       \
  return result

// An operand can name one half of a register twice for nothing, but cannot clear the other.
template <int kF>
HEDDLE_FUNCTION u32 twice(Half<kF> value) {
  u32 pair;
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(value.bits));
  return pair;
}
template <int kF>
HEDDLE_FUNCTION u32 pair_of(float low, float high) {
  HEDDLE_ON_PAIR("cvt.rn", ".f32 %0, %1, %2", "f"(high), "f"(low));
}
template <int kF>
HEDDLE_FUNCTION float half_of(u32 pair, int which) {
  if constexpr (kF == 7) return __uint_as_float(which == 0 ? pair << 16 : pair & 0xFFFF0000);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(pair >> 16 * which)));
  return value;
}
template <int kF>
HEDDLE_FUNCTION u32 pair_fma(u32 a, u32 b, u32 c) {
  HEDDLE_ON_PAIR("fma.rn", " %0, %1, %2, %3", "r"(a), "r"(b), "r"(c));
}
template <int kF>
HEDDLE_FUNCTION u32 pair_min(u32 a, u32 b) {
  HEDDLE_ON_PAIR("min.NaN", " %0, %1, %2", "r"(a), "r"(b));
}
template <int kF>
HEDDLE_FUNCTION u32 pair_max(u32 a, u32 b) {
  HEDDLE_ON_PAIR("max.NaN", " %0, %1, %2", "r"(a), "r"(b));
}

// Two fp8 in 16 bits, from floats and to a pair of f16.
#if __CUDA_ARCH__ >= 890
#define HEDDLE_CONVERTS_FP8
template <int kF>
HEDDLE_FUNCTION u16 fp8_pair_of(float low, float high) {
  u16 pair;
  if constexpr (kF == 3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
template <int kF>
HEDDLE_FUNCTION u32 halves_of_fp8(u16 pair) {
  u32 halves;
  if constexpr (kF == 3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
  }
  return halves;
}
#endif

// Before sm_90, bf16 has no other arithmetic than fma. A product plus -0 is that product.
template <int kF>
HEDDLE_FUNCTION u32 pair_add(u32 a, u32 b) {
  if constexpr (kF == 7 && __CUDA_ARCH__ < 900) {
    return pair_fma<kF>(a, 0x3F803F80, b);
  } else {
    HEDDLE_ON_PAIR("add.rn", " %0, %1, %2", "r"(a), "r"(b));
  }
}
template <int kF>
HEDDLE_FUNCTION u32 pair_sub(u32 a, u32 b) {
  if constexpr (kF == 7 && __CUDA_ARCH__ < 900) {
    return pair_fma<kF>(b, 0xBF80BF80, a);
  } else {
    HEDDLE_ON_PAIR("sub.rn", " %0, %1, %2", "r"(a), "r"(b));
  }
}
template <int kF>
HEDDLE_FUNCTION u32 pair_mul(u32 a, u32 b) {
  if constexpr (kF == 7 && __CUDA_ARCH__ < 900) {
    return pair_fma<kF>(a, b, 0x80008000);
  } else {
    HEDDLE_ON_PAIR("mul.rn", " %0, %1, %2", "r"(a), "r"(b));
  }
}

// Atomic adds. Before sm_90, bf16 has none, and no type has them for vectors.
template <int kF, typename Word>
HEDDLE_FUNCTION void add_by_swapping(Word* address, Word value) {
  for (Word old = *static_cast<volatile Word*>(address);;) {
    const Word seen = atomicCAS(address, old, Word(pair_add<kF>(old, value)));
    if (seen == old) return;
    old = seen;
  }
}

template <typename T>
HEDDLE_FUNCTION void add_element(T* address, T value, bool active) {
  if (active) atomicAdd(address, value);
}
HEDDLE_FUNCTION u32 add_and_fetch_old(u32* address, u32 value) {
  return atomicAdd(address, value);
}
// In shared memory, and without a branch. A value of 0 touches nothing, and gives 1.
HEDDLE_FUNCTION u32 add_unless_zero(u32* address, u32 value) {
  u32 before = 1;
  asm volatile(HEDDLE_IF("%2", "atom.shared.add.u32 %0, [%1], %2")
               : "+r"(before)
               : "r"(u32(__cvta_generic_to_shared(address))), "r"(value)
               : "memory");
  return before;
}
HEDDLE_FUNCTION void set_bits(u32* address, u32 bits) {
  atomicOr(address, bits);
}
HEDDLE_FUNCTION void raise_to(u32* address, u32 value) {
  atomicMax(address, value);
}
HEDDLE_FUNCTION u32 set_if_zero_and_fetch_old(u32* address, u32 value) {
  return atomicCAS(address, 0, value);
}
HEDDLE_FUNCTION void add_element(i64* address, i64 value, bool active) {
  add_element(reinterpret_cast<u64*>(address), u64(value), active);
}
template <int kF>
HEDDLE_FUNCTION void add_element(Half<kF>* address, Half<kF> value, bool active) {
  if (!active) return;
  if constexpr (kF == 10) {
    asm volatile("red.add.noftz.f16 [%0], %1;" ::"l"(address), "h"(value.bits) : "memory");
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm volatile("red.add.noftz.bf16 [%0], %1;" ::"l"(address), "h"(value.bits) : "memory");
  } else {
    add_by_swapping<kF>(&address->bits, value.bits);
  }
}

#define HEDDLE_ADD_WORDS(operation, type)                                                       \
  const u32* w = chunk.words;                                                                   \
  if constexpr (kBytes == 16) {                                                                 \
    asm volatile(operation ".v4" type " [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]),     \
                 "r"(w[1]), "r"(w[2]), "r"(w[3]));                                              \
  } else if constexpr (kBytes == 8) {                                                           \
    asm volatile(operation ".v2" type " [%0], {%1, %2};" ::"l"(address), "r"(w[0]), "r"(w[1])); \
  } else {                                                                                      \
    asm volatile(operation type " [%0], %1;" ::"l"(address), "r"(w[0]));                        \
  }

template <int kBytes>
HEDDLE_FUNCTION void add_chunk(float* address, Chunk<kBytes> chunk, bool active) {
  if (!active) return;
  if constexpr (__CUDA_ARCH__ >= 900) {
    HEDDLE_ADD_WORDS("red.global.add", ".f32")
  } else {
    for (int i = 0; i < kBytes / 4; ++i) atomicAdd(address + i, __uint_as_float(chunk.words[i]));
  }
}
template <int kBytes, int kF>
HEDDLE_FUNCTION void add_chunk(Half<kF>* address, Chunk<kBytes> chunk, bool active) {
  if (!active) return;
  if constexpr (__CUDA_ARCH__ < 900) {
    for (int i = 0; i < kBytes / 4; ++i)
      add_by_swapping<kF>(reinterpret_cast<u32*>(address) + i, chunk.words[i]);
  } else if constexpr (kF == 7) {
    HEDDLE_ADD_WORDS("red.global.add.noftz", ".bf16x2")
  } else {
    HEDDLE_ADD_WORDS("red.global.add.noftz", ".f16x2")
  }
}

}  // namespace heddle
