// A tile program: elementwise ops and reductions as plain data, a list of precompiled vector steps
// that runs over a few rows at a time, with its temporaries in L1. See tile_rules.h for its rows.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/kernel.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {

// An operand whose buffer is negative is a temporary: it exists only a tile at a time.
inline bool IsTemporary(const Operand& operand) { return operand.buffer < 0; }

struct TileProgram {
  // Each step takes at most this many addresses, and they all live on the stack.
  static constexpr int kMaxCalls = 384;
  static constexpr int kMaxPointers = 8 * kMaxCalls;

  // An address in a buffer, which moves with the tile.
  struct Stream {
    int pointer;
    int buffer;
    int64_t offset;  // This and the strides are in bytes.
    int64_t row_stride;
    int64_t column_stride;
    Layout rows = {};  // Only where the rows are not evenly spaced; then it replaces row_stride.
    bool written = false;
  };
  // An address in the thread's scratch.
  struct Temporary {
    int pointer;
    int64_t offset;
  };
  // The output of a step that folds rows together.
  struct Accumulator {
    int pointer;
    Operand output;
    int64_t row_bytes;
    VectorStep finish;  // Folds the table of pointer 1 into the row of pointer 0.
  };

  int64_t rows = 0;
  int64_t tile_rows = 0;
  int64_t period = 0;  // A tile never crosses a multiple of this, so its rows are evenly spaced.
  int64_t folded_rows = 0;  // See FoldedRows.
  int64_t scratch_bytes = 0;
  double nanoseconds = 0;
  double flops = 0;
  std::vector<Stream> streams;
  std::vector<Temporary> temporaries;
  std::vector<Accumulator> accumulators;
  std::vector<VectorStep> steps;
  std::vector<VectorStep> opening_steps;  // The same, but they start the accumulators afresh.

  // Runs rows [begin, end). `pointers` has kMaxPointers places, with the accumulators' already set.
  void Run(const Buffers& buffers, std::byte* scratch, std::byte** pointers, int64_t begin,
           int64_t end) const;

  // Runs a block of a program whose steps are all elementwise and of one width. The buffer `source`
  // is read from `block`, which holds that block alone.
  void RunBlock(const Buffers& buffers, std::byte* scratch, std::optional<int> source,
                std::byte* block, int64_t first_row, int64_t block_rows, int64_t first_column,
                int64_t columns) const;
  // Adds what that would touch.
  void Announce(const Buffers& buffers, std::optional<int> source, int64_t first_row,
                int64_t block_rows, int64_t first_column, int64_t columns,
                Prefetcher& upcoming) const;
};

// An epilogue takes about this much at a time: enough to repay a call, and still in L1.
inline constexpr int64_t kEpilogueStripBytes = 8 << 10;

struct TileShape {
  int64_t rows;
  // For RunBlock: the size of the largest block, and the buffer that is read from it.
  int64_t block_columns = 0;
  std::optional<int> source = {};
  int64_t source_stride = block_columns;  // From row to row of that block.
};

// `shape.rows` must be among the RowChoices of every call.
TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const TileShape& shape);

// The best of these choices of rows.
TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const Ints& row_choices);

}  // namespace oarlock::cpu
