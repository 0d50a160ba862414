// A tile program: elementwise ops and reductions as plain data, a list of vector steps that runs
// over a few rows at a time, with its temporaries in L1. See tile_rules.h for its rows. A step is
// one precompiled op, or generated code for several; see codegen/generated_steps.h.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "framework/program/kernel.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {

struct TileProgram {
  // The size of the table of addresses that the steps index. The table lives on the stack.
  static constexpr int kMaxPointers = 8 * kMostFusedCalls;

  // An operand in one of the kernel's buffers. Its address advances from tile to tile.
  struct Stream {
    int pointer;
    int buffer;
    int64_t offset;  // This and the strides are in bytes.
    int64_t row_stride;
    int64_t column_stride;
    Layout rows = {};  // Set only if the rows are unevenly spaced; it then replaces row_stride.
    bool written = false;
  };
  // An address in the thread's scratch.
  struct Temporary {
    int pointer;
    int64_t offset;
  };
  // The output of a step that reduces several rows into one.
  struct Accumulator {
    int pointer;
    Operand output;
    int64_t row_bytes;
    double neutral;     // What the row starts with.
    VectorStep finish;  // Reduces the partial rows at pointer 1 into the row at pointer 0.
  };

  int64_t rows = 0;
  int64_t tile_rows = 0;
  int64_t period = 0;  // A tile never crosses a multiple of this, so its rows are evenly spaced.
  int64_t reduced_rows = 0;  // See ReducedRows.
  int64_t scratch_bytes = 0;
  double nanoseconds = 0;
  double flops = 0;
  std::vector<Stream> streams;
  std::vector<Temporary> temporaries;
  std::vector<Accumulator> accumulators;
  std::vector<VectorStep> steps;
  std::vector<std::shared_ptr<const GeneratedStep>> generated;
  int64_t code_bytes = 0;

  // Runs rows [begin, end). `pointers` has kMaxPointers entries, and the caller has already set
  // those of the accumulators.
  void Run(const Buffers& buffers, std::byte* scratch, std::byte** pointers, int64_t begin,
           int64_t end) const;

  // Runs the program on a rectangular block, as an epilogue does. All steps must be elementwise and
  // of the same width. Reads of the buffer `source` go to `block`, which holds only that block.
  void RunBlock(const Buffers& buffers, std::byte* scratch, std::optional<int> source,
                std::byte* block, int64_t first_row, int64_t block_rows, int64_t first_column,
                int64_t columns) const;
  // Queues in `upcoming` the memory that RunBlock would touch, so that it can be prefetched.
  void QueuePrefetch(const Buffers& buffers, std::optional<int> source, int64_t first_row,
                     int64_t block_rows, int64_t first_column, int64_t columns,
                     Prefetcher& upcoming) const;
};

// An epilogue processes about this many bytes at a time: enough to amortise the call, and few
// enough to stay in L1.
inline constexpr int64_t kEpilogueStripBytes = 8 << 10;

struct TileShape {
  int64_t rows;
  // Only for RunBlock: the width of the widest block, and the buffer that is read from the block.
  int64_t block_columns = 0;
  std::optional<int> source = {};
  int64_t source_stride = block_columns;  // The row stride of the block, in elements.
};

// `shape.rows` must be among the RowChoices of every call.
TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const TileShape& shape);

// Compiles a program for each row count, and returns the one with the lowest estimated cost.
TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const Ints& row_choices);

}  // namespace oarlock::cpu
