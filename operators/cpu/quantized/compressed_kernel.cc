#include "operators/cpu/quantized/compressed_kernel.h"

#include <algorithm>

#include "framework/program/frozen_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/quantized/blocked_kernel.h"
#include "operators/cpu/quantized/narrow_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// Unpacking a weight takes as long as multiplying it by this many rows.
constexpr int64_t kRowsPerUnpacking = 3;
constexpr int64_t kTallestCompressedBlock = 256;

// Measured on Zen 3. These only decide how many threads work.
constexpr double kRoundedFlopsPerNanosecond = 200;
constexpr double kCodeBytesPerNanosecond = 15;
// The rounded rows of a block stay in L1 or L2.
constexpr int64_t kTallestRoundedBlock = 48;

CompressedBlock ColumnsOf(const PrimitiveCall& call, const CompressedMatrix& matrix,
                          const Buffers& buffers, int64_t first, int64_t count) {
  const Operand& codes = call.inputs[1];
  CompressedBlock block = {
      .matrix = &matrix,
      .codes = FirstByte(buffers, codes) + first * matrix.code_rows * ItemSize(codes.dtype),
      .columns = RoundUp(count, CompressedMatrix::kColumns)};
  if (matrix.blocks > 0) {
    block.scales = buffers.Get<float>(call.inputs[2]) + first * matrix.blocks;
    block.zeros =
        buffers.Get<float>(call.inputs[3]) + (matrix.has_one_zero ? 0 : first * matrix.blocks);
  }
  return block;
}

// Multiplies in floats.
class CompressedKernel final : public BlockedKernel {
 public:
  CompressedKernel(const PrimitiveCall& call, std::span<const PrimitiveCall> epilogue)
      : BlockedKernel(call, 1),
        matrix_(call),
        narrow_(NarrowFunctionsFor(call.isa)),
        floats_(LibraryFor(call.isa).product(DType::kFloat32)) {
    const auto weights = static_cast<double>(matrix_.depth * columns_);
    needs_.flops = 2 * weights * static_cast<double>(rows_);
    needs_.nanoseconds =
        (needs_.flops + 2 * weights * kRowsPerUnpacking) / frozen::kProductFlopsPerNanosecond;
    const bool unpacks = rows_ > kRowsUnpackedInRegisters;
    const int64_t width = unpacks ? kTileColumns : 4 * kTileColumns;
    unpacked_ = Prepare(epilogue, std::min(rows_, kTallestCompressedBlock), width,
                        unpacks ? MaxPackedSize(frozen::kProductDepth, width, 4) * 4 : 0);
  }

 private:
  void RunRectangle(const Buffers& buffers, std::byte* scratch, int64_t, Range rows,
                    Range columns) const override {
    const int64_t band = EvenPieceLength(rows.size(), kTallestCompressedBlock);
    for (int64_t top = rows.begin; top < rows.end; top += band) {
      const Range down = {top, std::min(top + band, rows.end)};
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        const Range across = {column, std::min(column + block_columns_, columns.end)};
        for (int64_t done = 0; done < across.size(); done += kTileColumns)
          Multiply(buffers, scratch, down,
                   {column + done, std::min(column + done + kTileColumns, across.end)}, done);
        Finish(buffers, scratch, 0, down, across);
      }
    }
  }

  // Computes these rows and columns into the block, from its column `place` on.
  void Multiply(const Buffers& buffers, std::byte* scratch, Range rows, Range columns,
                int64_t place) const {
    CompressedBlock block = ColumnsOf(call_, matrix_, buffers, columns.begin, columns.size());
    const float* const a = buffers.Get<float>(call_.inputs[0]) + rows.begin * matrix_.depth;
    float* const c = reinterpret_cast<float*>(scratch) + place;
    for (; block.end < matrix_.depth; block.begin = block.end) {
      block.end = std::min(block.begin + frozen::kProductDepth, matrix_.depth);
      if (rows.size() <= kRowsUnpackedInRegisters) {
        narrow_.multiply_compressed(block, a, matrix_.depth, rows.size(), c, block_columns_);
        continue;
      }
      const int64_t stride = floats_.PanelStride(frozen::kProductDepth);
      narrow_.unpack(block, reinterpret_cast<float*>(scratch + unpacked_), stride);
      floats_.multiply({.a = reinterpret_cast<const std::byte*>(a + block.begin),
                        .a_row_stride = matrix_.depth,
                        .a_depth_stride = 1,
                        .b = scratch + unpacked_,
                        .b_panel_stride = stride,
                        .b_depth_stride = floats_.lanes,
                        .c = reinterpret_cast<std::byte*>(c),
                        .c_row_stride = block_columns_,
                        .rows = rows.size(),
                        .columns = block.columns,
                        .depth = block.end - block.begin,
                        .accumulate = block.begin > 0});
    }
  }

  CompressedMatrix matrix_;
  NarrowFunctions narrow_;
  ProductFunctions floats_;
  int64_t unpacked_;  // The offset in scratch.
};

// Rounds its rows, and multiplies in integers.
class RoundedKernel final : public BlockedKernel {
 public:
  RoundedKernel(const PrimitiveCall& call, std::span<const PrimitiveCall> epilogue)
      : BlockedKernel(call, 1), matrix_(call), narrow_(NarrowFunctionsFor(call.isa)) {
    needs_.flops = 2 * static_cast<double>(matrix_.depth * columns_) * static_cast<double>(rows_);
    needs_.nanoseconds =
        std::max(needs_.flops / kRoundedFlopsPerNanosecond,
                 static_cast<double>(call.inputs[1].size()) * 4 / kCodeBytesPerNanosecond);
    const int64_t height = std::min(rows_, kTallestRoundedBlock);
    const int64_t blocks = height * matrix_.blocks;
    const int64_t block_bytes = blocks * int64_t{sizeof(RoundedRows::Block)};
    blocks_ = Prepare(epilogue, height, kTileColumns * (height > kTileRows ? 1 : 4),
                      block_bytes + blocks * matrix_.block_size);
    codes_ = blocks_ + block_bytes;
  }

 private:
  void RunRectangle(const Buffers& buffers, std::byte* scratch, int64_t, Range rows,
                    Range columns) const override {
    const int64_t band = EvenPieceLength(rows.size(), kTallestRoundedBlock);
    for (int64_t top = rows.begin; top < rows.end; top += band) {
      const Range down = {top, std::min(top + band, rows.end)};
      const RoundedRows rounded = {reinterpret_cast<int8_t*>(scratch + codes_),
                                   reinterpret_cast<RoundedRows::Block*>(scratch + blocks_),
                                   down.size()};
      narrow_.round_rows(matrix_, buffers.Get<float>(call_.inputs[0]) + top * matrix_.depth,
                         rounded);
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        const Range across = {column, std::min(column + block_columns_, columns.end)};
        narrow_.multiply_rounded(ColumnsOf(call_, matrix_, buffers, column, across.size()), rounded,
                                 reinterpret_cast<float*>(scratch), block_columns_);
        Finish(buffers, scratch, 0, down, across);
      }
    }
  }

  CompressedMatrix matrix_;
  NarrowFunctions narrow_;
  int64_t blocks_;  // Offsets in scratch.
  int64_t codes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCompressedKernel(const PrimitiveCall& call,
                                             std::span<const PrimitiveCall> epilogue) {
  if (call.attrs.Bool("rounds")) return std::make_unique<RoundedKernel>(call, epilogue);
  return std::make_unique<CompressedKernel>(call, epilogue);
}

}  // namespace oarlock::cpu
