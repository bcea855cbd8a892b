// Where vectors start at aligned addresses and not where their rows do, only a row's first and last
// are partly masked. Their mask has a type of its own, with which the others cost what whole ones
// do.
namespace heddle {

template <int N>
struct Edge {
  static constexpr u32 kAll = ~0U >> (32 - N);
  u32 bits;

  HEDDLE_FUNCTION bool is_whole() const { return bits == kAll; }
  HEDDLE_FUNCTION bool is_partial() const { return bits - 1 < kAll - 1; }
};
template <int N>
constexpr int kLanes<Edge<N>> = N;
template <int N>
HEDDLE_FUNCTION bool lane_of(Edge<N> mask, int lane) {
  return (mask.bits >> lane & 1) != 0;
}

// Keeps the compiler from testing the lanes before it knows that it must.
template <int N>
HEDDLE_FUNCTION Edge<N> behind_branch(Edge<N> mask) {
  return {pinned(mask.bits)};
}

template <int N>
HEDDLE_FUNCTION Edge<N> edge(First<N> mask) {
  return {u32(u64{Edge<N>::kAll} >> (N - max(min(mask.count, N), 0)))};
}
template <int N>
HEDDLE_FUNCTION Edge<N> operator&(const Edge<N>& a, const Edge<N>& b) {
  return {a.bits & b.bits};
}
template <int N>
HEDDLE_FUNCTION Edge<N> operator&(const Edge<N>& a, const bool& b) {
  return {b ? a.bits : 0};
}
template <int N>
HEDDLE_FUNCTION Edge<N> operator&(const bool& a, const Edge<N>& b) {
  return b & a;
}
template <int N>
HEDDLE_FUNCTION Edge<N> select(const Edge<N>& mask, const bool& on, const bool& off) {
  return {(on ? mask.bits : 0) | (off ? mask.bits ^ Edge<N>::kAll : 0)};
}

template <int N>
HEDDLE_FUNCTION bool any_on(Edge<N> mask) {
  return mask.bits != 0;
}

template <typename Mask>
HEDDLE_FUNCTION Mask widened(const Mask& mask, bool /*may*/) {
  return mask;
}
template <int N>
HEDDLE_FUNCTION Edge<N> widened(const Edge<N>& mask, bool may) {
  return {may && mask.bits != 0 ? Edge<N>::kAll : mask.bits};
}

template <typename T, int N, typename Off>
HEDDLE_FUNCTION Vec<T, N> select(const Edge<N>& mask, const Vec<T, N>& on, const Off& off) {
  Vec<T, N> others{};
  if constexpr (kLanes<Off> > 0 && !kSame<T, bool>) {
    others = off;
  } else {
    HEDDLE_EACH_LANE(i, N, others.set(i, lane_of(off, i)));
  }
  Vec<T, N> result = select(mask.bits != 0, on, others);
  if (mask.is_partial()) {
    const Edge<N> part = behind_branch(mask);
    HEDDLE_EACH_LANE(i, N, result.set(i, lane_of(part, i) ? on[i] : others[i]));
  }
  return result;
}

template <typename T, int N>
HEDDLE_FUNCTION Vec<T, N> gather(const T* base, const Vec<int, N>& offsets, const Edge<N>& mask) {
  if (mask.is_whole()) return gather(base, offsets);
  return gather<const T*, Vec<int, N>, Edge<N>>(base, offsets, behind_branch(mask));
}

template <int N, int kWidth, typename T>
HEDDLE_FUNCTION Vec<T, N> load(const T* address, const Edge<N>& mask) {
  Vec<T, N> vector = load<N, kWidth>(address, mask.is_whole());
  if (mask.is_partial())
    vector = gather<const T*, Vec<int, N>, Edge<N>>(address, ramp<N>(0, 1), behind_branch(mask));
  return vector;
}

template <int N, int kWidth, typename T>
HEDDLE_FUNCTION void store(T* address, const Vec<T, N>& vector, const Edge<N>& mask) {
  store<N, kWidth>(address, vector, mask.is_whole());
  if (mask.is_partial()) scatter(address, ramp<N>(0, 1), vector, behind_branch(mask));
}

}  // namespace heddle
