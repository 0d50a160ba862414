// The Python tests hold the best code of each instruction set against NumPy. This holds the code
// for CPUs without VNNI against plain loops.
#include "operators/cpu/quantized/narrow_library.h"

#include <gtest/gtest.h>

#include <random>
#include <span>
#include <vector>

namespace oarlock::cpu {
namespace {

TEST(NarrowLibrary, MultipliesBytesWithoutVnni) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kWords = 40;
  constexpr int64_t kStride = 256;
  constexpr int64_t kColumns = 5 * BytePanel::kColumns;
  constexpr int64_t kPanelRows = BytePanel::Rows(kWords);
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<uint8_t> patches(kRows * kStride);
  std::vector<uint8_t> widened(2 * patches.size());
  std::vector<int32_t> panels(kPanelRows * kColumns);
  for (uint8_t& pixel : patches) pixel = random();
  // The panels' weights have from 4 to 8 bits, which gives runs of every length.
  for (int panel = 0; panel < kColumns / BytePanel::kColumns; ++panel) {
    const auto words = std::span(panels).subspan(panel * kPanelRows * BytePanel::kColumns,
                                                 kPanelRows * BytePanel::kColumns);
    for (std::byte& weight : std::as_writable_bytes(words))
      weight = static_cast<std::byte>(static_cast<int8_t>(random()) >> panel);
    BytePanel::Schedule(words.data(), kWords);
  }

  std::vector<int32_t> c(kRows * kColumns);
  NarrowFunctionsFor(Isa::kAuto, /*uses_vnni=*/false)
      .multiply_bytes({.patches = patches.data(),
                       .patch_stride = kStride,
                       .panels = panels.data(),
                       .words = kWords,
                       .c = c.data(),
                       .c_stride = kColumns,
                       .rows = kRows,
                       .columns = kColumns,
                       .widened = widened.data()});
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    const int64_t panel = i % kColumns / BytePanel::kColumns;
    int32_t sum = 0;
    for (int64_t k = 0; k < kWords * 4; ++k) {
      const int64_t row = panel * kPanelRows + BytePanel::kWeights + k / 4;
      const int32_t word = panels[row * BytePanel::kColumns + i % BytePanel::kColumns];
      sum += patches[i / kColumns * kStride + k] * static_cast<int8_t>(word >> k % 4 * 8);
    }
    ASSERT_EQ(c[i], sum) << i;
  }
}

}  // namespace
}  // namespace oarlock::cpu
