// The Python tests hold the best code of each instruction set against NumPy. This holds the code
// for CPUs without VNNI against plain loops.
#include "operators/cpu/quantized/narrow_library.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace oarlock::cpu {
namespace {

TEST(NarrowLibrary, MultipliesBytesWithoutVnni) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kWords = 9;
  constexpr int64_t kColumns = 5 * BytePanel::kColumns;
  constexpr int64_t kPanelRows = BytePanel::kWeights + kWords;
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<uint8_t> patches(kRows * kWords * 4);
  std::vector<int32_t> panels(kPanelRows * kColumns);
  for (uint8_t& pixel : patches) pixel = random();
  for (int32_t& word : panels) word = static_cast<int32_t>(random());

  std::vector<int32_t> c(kRows * kColumns);
  NarrowFunctionsFor(Isa::kAuto, /*uses_vnni=*/false)
      .multiply_bytes({.patches = patches.data(),
                       .patch_stride = kWords * 4,
                       .panels = panels.data(),
                       .words = kWords,
                       .c = c.data(),
                       .c_stride = kColumns,
                       .rows = kRows,
                       .columns = kColumns});
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    const int64_t panel = i % kColumns / BytePanel::kColumns;
    int32_t sum = 0;
    for (int64_t k = 0; k < kWords * 4; ++k) {
      const int64_t row = panel * kPanelRows + BytePanel::kWeights + k / 4;
      const int32_t word = panels[row * BytePanel::kColumns + i % BytePanel::kColumns];
      sum += patches[i / kColumns * kWords * 4 + k] * static_cast<int8_t>(word >> k % 4 * 8);
    }
    ASSERT_EQ(c[i], sum) << i;
  }
}

}  // namespace
}  // namespace oarlock::cpu
