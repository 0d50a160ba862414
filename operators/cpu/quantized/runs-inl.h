// Products of bytes on x86 without VNNI, by the schedule of each panel; see BytePanel.
//
// On a core of Zen 3, runs of 8, 2 and 1 rows give 285, 240 and 195 billion operations a second,
// and widened rows 150. Runs of any length in their own order give under 200, since their ends are
// mispredicted.
#if defined(OARLOCK_CPU_RUNS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_RUNS_INL_H_
#undef OARLOCK_CPU_RUNS_INL_H_
#else
#define OARLOCK_CPU_RUNS_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <utility>

#include "operators/cpu/quantized/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

inline constexpr int kPanelVectors = BytePanel::kColumns / kWordLanes;

// The sums of some rows of patches with one panel.
template <int kRows>
struct RunTile {
  // Calls `work(i, v)` for each row and vector.
  template <class Work>
  static HWY_INLINE void ForEach(const Work& work) {
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kPanelVectors; ++i) work(i / kPanelVectors, i % kPanelVectors);
  }

  HWY_INLINE Words Weights(int64_t word, int v) const {
    return PanelRow(panel + v * kWordLanes, BytePanel::kWeights + word);
  }
  HWY_INLINE Halves Products(int64_t word, int i, Words weights) const {
    return HalfProducts(SpreadWord(patches + i * stride + 4 * word), weights);
  }

  // A short run has all its weights in registers, and a long one its sums of 16 bits.
  template <int kLength>
  HWY_INLINE void AddRun(int64_t first) {
    constexpr int kAtOnce = kLength == 2 ? 2 : 1;
    Halves halves[kRows][kPanelVectors];
#pragma GCC unroll 8
    for (int k = 0; k < kLength; k += kAtOnce) {
      Words weights[kAtOnce][kPanelVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kAtOnce * kPanelVectors; ++j) {
        weights[j / kPanelVectors][j % kPanelVectors] =
            Pinned(Weights(first + k + j / kPanelVectors, j % kPanelVectors));
      }
      ForEach([&](int i, int v) HWY_ATTR __attribute__((always_inline)) {
        Halves sum = Products(first + k, i, weights[0][v]);
        if constexpr (kAtOnce == 2) sum = sum + Products(first + k + 1, i, weights[1][v]);
        halves[i][v] = Pinned(k == 0 ? sum : halves[i][v] + sum);
        if (k + kAtOnce == kLength) sums[i][v] = Pinned(AddHalves(halves[i][v], sums[i][v]));
      });
    }
  }

  // The even bytes of the patches are words of two 16-bit numbers here, and the odd ones come after
  // `odd` bytes.
  HWY_INLINE void AddWidened(int64_t word, int64_t odd) {
    const hn::Repartition<int16_t, Tag<int32_t>> d;
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      Words weights[kPanelVectors];
#pragma GCC unroll 2
      for (int v = 0; v < kPanelVectors; ++v) {
        const Halves both = hn::BitCast(d, Weights(word, v));
        const Halves high = half == 0 ? hn::ShiftLeft<8>(both) : both;
        weights[v] = Pinned(hn::BitCast(Tag<int32_t>(), hn::ShiftRight<8>(high)));
      }
      ForEach([&](int i, int v) HWY_ATTR __attribute__((always_inline)) {
        const Words pixels = SpreadWord(patches + half * odd + i * stride + 4 * word);
        sums[i][v] = Pinned(AddPairProducts<false>(pixels, weights[v], sums[i][v]));
      });
    }
  }

  const uint8_t* patches;
  int64_t stride;
  const int32_t* panel;
  Words sums[kRows][kPanelVectors];
};

// With `kWidened`, it adds the rows that may not fit to what the runs have written.
template <bool kWidened, int kRows>
HWY_NOINLINE void MultiplyRunTile(const ByteBlock& block, int64_t row, int64_t column) {
  if constexpr (kRows > 1) {
    if (block.rows - row < kRows) return MultiplyRunTile<kWidened, kRows - 1>(block, row, column);
  }
  const Tag<int32_t> d;
  const int64_t stride = block.patch_stride * (kWidened ? 2 : 1);
  RunTile<kRows> tile;
  tile.patches = (kWidened ? block.widened : block.patches) + row * stride;
  tile.stride = stride;
  tile.panel = PanelColumn(block, column);
  const auto result = [c = block.c + row * block.c_stride + column, c_stride = block.c_stride](
                          int i, int v) { return c + i * c_stride + v * kWordLanes; };
  tile.ForEach([&](int i, int v) HWY_ATTR __attribute__((always_inline)) {
    tile.sums[i][v] = kWidened ? hn::LoadU(d, result(i, v))
                               : PanelRow(tile.panel + v * kWordLanes, BytePanel::kSums) *
                                     hn::Set(d, -block.zero);
  });
  const int32_t* const counts =
      tile.panel + (BytePanel::kWeights + block.words) * BytePanel::kColumns;
  const int32_t* run = counts + BytePanel::kRunLengths.size();
  // The runs skip about in a panel, so the CPU would not fetch the next one by itself.
  const int64_t ahead = (BytePanel::Rows(block.words) + row / kRows) * BytePanel::kColumns;
  const auto each = [&](int kind, const auto& add) HWY_ATTR __attribute__((always_inline)) {
    for (const int32_t* const end = run + counts[kind]; run < end; ++run) {
      __builtin_prefetch(tile.panel + ahead + *run * BytePanel::kColumns, 0, 2);
      add(*run);
    }
  };
  if constexpr (kWidened) {
    run += counts[0] + counts[1] + counts[2];
    each(3, [&](int64_t word) HWY_ATTR
         __attribute__((always_inline)) { tile.AddWidened(word, stride / 2); });
  } else {
    static_assert(BytePanel::kRunLengths == std::array{8, 2, 1, 0});
    each(0, [&](int64_t word) HWY_ATTR
         __attribute__((always_inline)) { tile.template AddRun<8>(word); });
    each(1, [&](int64_t word) HWY_ATTR
         __attribute__((always_inline)) { tile.template AddRun<2>(word); });
    each(2, [&](int64_t word) HWY_ATTR
         __attribute__((always_inline)) { tile.template AddRun<1>(word); });
  }
  tile.ForEach([&](int i, int v) HWY_ATTR
               __attribute__((always_inline)) { hn::StoreU(tile.sums[i][v], d, result(i, v)); });
}

inline void WidenPatches(const ByteBlock& block) {
  const hn::Repartition<uint16_t, Tag<int32_t>> d;
  const int64_t stride = block.patch_stride / 2;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* const from = reinterpret_cast<const uint16_t*>(block.patches) + row * stride;
    auto* const to = reinterpret_cast<uint16_t*>(block.widened) + 2 * row * stride;
    for (int64_t i = 0, end = 2 * block.words; i < end; i += 2 * kWordLanes) {
      const auto both = hn::LoadU(d, from + i);
      hn::StoreU(hn::And(both, hn::Set(d, 0xFF)), d, to + i);
      hn::StoreU(hn::ShiftRight<8>(both), d, to + stride + i);
    }
  }
}

inline void MultiplyByRuns(const ByteBlock& block) {
  constexpr int kRunRows = 6 / kPanelVectors;
  constexpr int kWidenedRows = 6;
  bool is_widened = false;
  for (int64_t column = 0; column < block.columns; column += BytePanel::kColumns) {
    for (int64_t row = 0; row < block.rows; row += kRunRows)
      MultiplyRunTile<false, kRunRows>(block, row, column);
    const int32_t* const counts =
        PanelColumn(block, column) + (BytePanel::kWeights + block.words) * BytePanel::kColumns;
    if (counts[3] == 0) continue;
    if (!std::exchange(is_widened, true)) WidenPatches(block);
    for (int64_t row = 0; row < block.rows; row += kWidenedRows)
      MultiplyRunTile<true, kWidenedRows>(block, row, column);
  }
}

#endif

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
