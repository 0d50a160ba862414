// The vector code for weights of 4, 8 and 16 bits, once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/place.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/quantized/compressed_product.h"
#include "operators/quantized/integer_products.h"

namespace oarlock::cpu {

// Copies to each row of `patches` the bytes that one output pixel's window covers, as unsigned
// numbers. A row has room for kPatchSlack bytes beyond its own.
struct PatchBlock {
  const ByteConvolution* convolution;
  const uint8_t* x;  // The group's first channel, in the first pixel.
  const uint8_t* x_end;
  uint8_t flip;  // 0x80 if the pixels are signed.
  uint8_t zero;  // Flipped already.
  int64_t first_pixel;
  int64_t pixels;
  uint8_t* patches;
  int64_t patch_stride;
  int32_t* sums;  // If not null, it gets the sum of each patch.
};

inline constexpr int64_t kPatchSlack = 64;

// c = (patches - zero) times whole panels; see BytePanel.
struct ByteBlock {
  const uint8_t* patches;
  int64_t patch_stride;
  const int32_t* sums;  // Null if the panels are centered.
  int32_t zero;
  const int32_t* panels;
  int64_t words;
  int32_t* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
  int64_t channels;  // Only if it is depthwise: the distance between a patch's taps.
  uint8_t* widened;  // Scratch of twice the size of the patches.
};

// A line whose image is bytes, whose weights are in panels, and whose output is int32.
struct ByteLine : DepthwiseLine {
  int64_t pitch;  // The distances between the image's pixels, the output's pixels, and the panels.
  int64_t out_pitch;
  int64_t panel_words;
  uint8_t flip;  // As in a PatchBlock.
  uint8_t zero;
};

using ByteLineFunction = void (*)(const ByteLine&);

// A part of a compressed matrix, in whole panels; see compressed_product.h. The pointers are to the
// start of its first panel.
struct CompressedBlock {
  const CompressedMatrix* matrix;
  const std::byte* codes;
  const float* scales;
  const float* zeros;
  int64_t begin;  // The range of the depth.
  int64_t end;
  int64_t columns;
};

// Rows of floats as int8, in the blocks of a compressed matrix; see RoundInBlocks. The codes have
// the order in which a word of weights unpacks.
struct RoundedRows {
  struct Block {
    float scale;
    float sum;  // Of its codes.
  };
  int8_t* codes;
  Block* blocks;
  int64_t count;
};

// Up to this many rows, a product unpacks its weights in registers.
inline constexpr int64_t kRowsUnpackedInRegisters = 3;

struct NarrowFunctions {
  void (*copy_patches)(const PatchBlock&);
  void (*multiply_bytes)(const ByteBlock&);
  void (*multiply_depthwise)(const ByteBlock&);
  // Null for a window that has no such function.
  ByteLineFunction (*find_depthwise)(const Window&);
  // Writes float panels, as ProductBlock reads them.
  void (*unpack)(const CompressedBlock&, float* panels, int64_t panel_stride);
  // Gives the bits of `unpack` and the float product. It adds to c unless the block starts at 0.
  void (*multiply_compressed)(const CompressedBlock&, const float* a, int64_t a_stride,
                              int64_t rows, float* c, int64_t c_stride);
  void (*round_rows)(const CompressedMatrix&, const float* a, const RoundedRows&);
  // Multiplies in integers, over the whole depth.
  void (*multiply_rounded)(const CompressedBlock&, const RoundedRows&, float* c, int64_t c_stride);
};

// With `uses_vnni` off, even a CPU that has those instructions does without.
NarrowFunctions NarrowFunctionsFor(Isa isa, bool uses_vnni = true);

}  // namespace oarlock::cpu
