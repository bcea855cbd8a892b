// A bitonic sort of the keys that a group of neighbouring threads hold, a run of them each. Each
// merge first compares a run with the mirror image of the next, so every comparison points the same
// way. Pairs within a thread cost no traffic, and pairs within a warp are shuffled.
namespace heddle {

template <typename Word, int kWords>
struct SortKey {
  Word words[kWords];

  HEDDLE_FUNCTION bool operator<(const SortKey& other) const {
    if constexpr (kWords == 1) return words[0] < other.words[0];
    return words[0] != other.words[0] ? words[0] < other.words[0]
                                      : words[kWords - 1] < other.words[kWords - 1];
  }
};

template <typename Word, int kWords, int kRun, int kThreads, int kBlock>
struct Bitonic {
  using Key = SortKey<Word, kWords>;
  static constexpr int kWidth = kThreads < 32 ? kThreads : 32;

  Word* shared;
  Key own[kRun];

  // Each lane meets the one whose number differs in the bits of kMask.
  template <int kMask>
  HEDDLE_FUNCTION void within_thread() {
    HEDDLE_EACH(i, kRun) {
      const Key a = own[i], b = own[i ^ kMask];
      if (i < (i ^ kMask)) {
        own[i] = b < a ? b : a;
        own[i ^ kMask] = b < a ? a : b;
      }
    }
  }

  template <int kDistance>
  HEDDLE_FUNCTION void finish_within_thread() {
    if constexpr (kDistance > 0) {
      within_thread<kDistance>();
      finish_within_thread<kDistance / 2>();
    }
  }

  template <int kSize>
  HEDDLE_FUNCTION void sort_within_thread() {
    if constexpr (kSize > 1) {
      sort_within_thread<kSize / 2>();
      within_thread<kSize - 1>();
      finish_within_thread<kSize / 4>();
    }
  }

  template <bool kMirrors>
  HEDDLE_FUNCTION void across_threads(int distance) {
    const int partner = thread_index() ^ (kMirrors ? 2 * distance - 1 : distance);
    Key other[kRun];
    if (distance < 32) {
      HEDDLE_EACH(i, kRun) other[i] = shuffle<kWidth>(own[i], partner);
    } else if constexpr (kThreads > 32) {
      HEDDLE_EACH(i, kRun * kWords) {
        store(shared + i * kBlock + thread_index(), own[i / kWords].words[i % kWords]);
      }
      sync_block();
      HEDDLE_EACH(i, kRun * kWords) {
        other[i / kWords].words[i % kWords] = load(shared + i * kBlock + partner);
      }
      sync_block();
    }
    const bool keeps_less = (thread_index() & distance) == 0;
    HEDDLE_EACH(i, kRun) {
      const Key theirs = other[kMirrors ? kRun - 1 - i : i];
      if ((theirs < own[i]) == keeps_less) own[i] = theirs;
    }
  }

  HEDDLE_FUNCTION void sort() {
    sort_within_thread<kRun>();
    for (int threads = 1; threads < kThreads; threads *= 2) {
      across_threads<true>(threads);
      for (int distance = threads / 2; distance > 0; distance /= 2) across_threads<false>(distance);
      finish_within_thread<kRun / 2>();
    }
  }
};

// `words` holds the first word of each of the thread's keys, and then any second one. A group of
// more than a warp needs room in `shared` for the words of the whole block.
template <int kThreads, int kWords, int kBlock, typename Word, int N>
HEDDLE_FUNCTION Vec<Word, N> sort_across(Word* shared, Vec<Word, N> words) {
  constexpr int kRun = N / kWords;
  Bitonic<Word, kWords, kRun, kThreads, kBlock> network{shared, {}};
  HEDDLE_EACH(i, N) network.own[i % kRun].words[i / kRun] = words[i];
  network.sort();
  HEDDLE_EACH(i, N) words.set(i, network.own[i % kRun].words[i / kRun]);
  return words;
}
template <int kThreads, int kWords, int kBlock, typename Word>
HEDDLE_FUNCTION Word sort_across(Word* shared, Word word) {
  return sort_across<kThreads, kWords, kBlock>(shared, splat<1>(word))[0];
}
template <int kThreads, int kWords, int kBlock, typename Words>
HEDDLE_FUNCTION Words sort_across(const Words& words) {
  decltype(lane_of(words, 0))* const none = nullptr;
  return sort_across<kThreads, kWords, kBlock>(none, words);
}

}  // namespace heddle
