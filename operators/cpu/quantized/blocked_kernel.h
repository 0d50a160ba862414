// What the kernels for narrow weights share: each thread takes a rectangle of the result, computes
// it a block at a time in scratch, and hands each block to the epilogue.
#pragma once

#include <span>

#include "framework/program/kernel.h"
#include "operators/cpu/image/pixel_epilogue.h"

namespace oarlock::cpu {

class BlockedKernel : public Kernel {
 public:
  void Run(const Buffers& buffers, KernelContext& context) const final;
  bool CanOverwrite(int read, int written) const final {
    return epilogue_.CanOverwrite(read, written);
  }

 protected:
  // The columns of one register tile.
  static constexpr int64_t kTileColumns = 64;

  struct Range {
    int64_t begin;
    int64_t end;
    int64_t size() const { return end - begin; }
  };

  // The result is a table, whose columns are in `groups` equal groups.
  BlockedKernel(PrimitiveCall call, int64_t groups);

  // Reserves the start of scratch for a block of this size, and the epilogue's memory after it.
  // Returns the offset of `more_bytes` for the subclass. `needs_` must have its time already.
  int64_t Prepare(std::span<const PrimitiveCall> epilogue, int64_t block_rows,
                  int64_t block_columns, int64_t more_bytes);

  // `columns` counts within the group, and starts at a whole panel.
  virtual void RunRectangle(const Buffers& buffers, std::byte* scratch, int64_t group, Range rows,
                            Range columns) const = 0;

  // Finishes the block at the start of scratch.
  void Finish(const Buffers& buffers, std::byte* scratch, int64_t group, Range rows,
              Range columns) const;

  PrimitiveCall call_;
  int64_t groups_;
  int64_t rows_;
  int64_t columns_;  // In one group.
  int64_t block_columns_ = 0;
  bool splits_columns_;  // Whether threads should rather share the rows than the weights.

 private:
  PixelEpilogue epilogue_;
};

}  // namespace oarlock::cpu
