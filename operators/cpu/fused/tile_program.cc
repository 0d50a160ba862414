// Running tile programs.
#include "operators/cpu/fused/tile_program.h"

#include <algorithm>
#include <array>
#include <limits>

namespace oarlock::cpu {
namespace {

int64_t RowOffset(const TileProgram::Stream& stream, int64_t row) {
  return stream.offset +
         (stream.rows.shape.empty() ? row * stream.row_stride : stream.rows.Locate(row));
}

int64_t TileHeight(const TileProgram& program, int64_t row, int64_t end) {
  const int64_t height = std::min(program.tile_rows, end - row);
  return program.period == program.rows ? height
                                        : std::min(height, program.period - row % program.period);
}

}  // namespace

void TileProgram::Run(const Buffers& buffers, std::byte* scratch, std::byte** pointers,
                      int64_t begin, int64_t end) const {
  for (const Temporary& temporary : temporaries)
    pointers[temporary.pointer] = scratch + temporary.offset;
  for (const Accumulator& accumulator : accumulators) {
    VisitDType(accumulator.output.dtype, [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      const double neutral = accumulator.neutral;
      const T first = Limits::has_infinity || neutral == 0 ? static_cast<T>(neutral)
                      : neutral < 0                        ? Limits::lowest()
                                                           : Limits::max();
      std::fill_n(reinterpret_cast<T*>(pointers[accumulator.pointer]), accumulator.finish.columns,
                  first);
    });
  }
  for (int64_t row = begin; row < end;) {
    const int64_t height = TileHeight(*this, row, end);
    for (const Stream& stream : streams)
      pointers[stream.pointer] = buffers[stream.buffer] + RowOffset(stream, row);
    for (const VectorStep& step : steps) {
      step.function(step, pointers, step.flat ? 1 : height,
                    step.flat ? height * step.columns : step.columns);
    }
    row += height;
  }
}

void TileProgram::RunBlock(const Buffers& buffers, std::byte* scratch, std::optional<int> source,
                           std::byte* block, int64_t first_row, int64_t block_rows,
                           int64_t first_column, int64_t columns) const {
  std::array<std::byte*, kMaxPointers> pointers;
  for (const Temporary& temporary : temporaries)
    pointers[temporary.pointer] = scratch + temporary.offset;
  for (int64_t row = first_row; row < first_row + block_rows;) {
    const int64_t height = TileHeight(*this, row, first_row + block_rows);
    for (const Stream& stream : streams) {
      pointers[stream.pointer] = stream.buffer == source
                                     ? block + (row - first_row) * stream.row_stride
                                     : buffers[stream.buffer] + RowOffset(stream, row) +
                                           first_column * stream.column_stride;
    }
    for (const VectorStep& step : steps) {
      const bool flat = step.flat && columns == step.columns;
      step.function(step, pointers.data(), flat ? 1 : height, flat ? height * columns : columns);
    }
    row += height;
  }
}

void TileProgram::QueuePrefetch(const Buffers& buffers, std::optional<int> source,
                                int64_t first_row, int64_t block_rows, int64_t first_column,
                                int64_t columns, Prefetcher& upcoming) const {
  for (const Stream& stream : streams) {
    // Prefetch only streams whose rows are dense and not broadcast.
    if (stream.buffer == source || stream.row_stride == 0 || stream.column_stride <= 0 ||
        stream.column_stride > int64_t{sizeof(double)})
      continue;
    upcoming.Add(
        buffers[stream.buffer] + RowOffset(stream, first_row) + first_column * stream.column_stride,
        columns * stream.column_stride, block_rows, stream.row_stride, stream.written);
  }
}

}  // namespace oarlock::cpu
