// The start of every kernel's prelude: scalar types. It includes nothing, so it compiles fast.
namespace heddle {

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// A 16-bit float with this many fraction bits.
template <int kFractionBits>
struct Half {
  u16 bits;
};
using bf16 = Half<7>;
using f16 = Half<10>;

// What one memory instruction moves.
template <int kBytes>
struct alignas(kBytes) Chunk {
  u32 words[kBytes / 4];
};
template <>
struct Chunk<2> {
  u16 words[1];
};
template <>
struct Chunk<1> {
  u8 words[1];
};

}  // namespace heddle
