// The precompiled vector code, once for each instruction set. Every set with FMA gives the same
// bits: no function's order of operations depends on the width of a vector.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "framework/dtype.h"
#include "framework/place.h"
#include "framework/platform/prefetcher.h"
#include "framework/program/frozen_costs.h"
#include "operators/fusion/elementwise_ops.h"

namespace oarlock::cpu {

struct GeneratedStep;
struct VectorStep;

// Runs one step of a tile program over a table of rows.
using VectorFunction = void (*)(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                                int64_t columns);

struct VectorStep {
  struct Operand {
    int32_t pointer = 0;        // The index in `pointers` of its first element's address.
    int64_t row_stride = 0;     // In elements.
    int64_t column_stride = 0;  // 1, or 0 for a broadcast input. Only "copy" allows others.
  };

  VectorFunction function = nullptr;
  int64_t columns = 0;
  bool flat = false;  // The rows are contiguous in every operand, so they run as one long row.
  std::array<Operand, 4> operands;  // The output, then the inputs.
  // A prefetch hint. While it runs, the step prefetches as many rows and columns as it computes,
  // starting `ahead_offset` elements past the operand `ahead`.
  Operand ahead = {};
  int64_t ahead_offset = 0;
  const GeneratedStep* generated = nullptr;  // If set, it has the operands.
};

// The key by which VectorLibrary::find looks up a vector function.
struct VectorForm {
  ElementwiseOp op;               // For a reduction, the op that combines two elements.
  DType input = DType::kFloat32;  // The type of the last input.
  DType output = DType::kFloat32;
  // For elementwise ops: bit i is set if input i is broadcast along each row.
  unsigned broadcast = 0;
  // For elementwise ops: the function is only ever called on one element.
  bool single = false;
  enum class Reduce : uint8_t {
    kNone,
    kRows,         // Each row becomes one element.
    kColumns,      // All rows are reduced into one row.
    kIntoColumns,  // Like kColumns, but accumulates into the row that the output holds.
  } reduce = Reduce::kNone;
};

// c = a b, or c += a b. Each element is one chain of fused multiply-adds from zero, in order of
// depth.
struct ProductBlock {
  const std::byte* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  // B is in panels one vector wide. All lanes must be readable, even in the last panel.
  const std::byte* b;
  int64_t b_panel_stride;
  int64_t b_depth_stride;
  std::byte* c;
  int64_t c_row_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;  // At most frozen::kProductDepth.
  bool accumulate;
  bool continues = false;  // A prefetch hint: the next call will read the following rows of A.
  Prefetcher* upcoming = nullptr;
};

inline constexpr int64_t kTileRows = 6;
// A product of up to this many rows uses each element of B about once, and so runs at the speed of
// memory. One core reads fastest from about a dozen places at once: on Ice Lake 16.8 GB/s, against
// 14.8 from four. Software prefetching only slows it.
inline constexpr int64_t kStreamedRows = 4;
inline constexpr int64_t kStreamedPanels = 12;

struct PackBlock {
  const std::byte* from;
  int64_t depth_stride;
  int64_t column_stride;
  int64_t depth;
  int64_t columns;
  std::byte* panels;  // Each is [depth, lanes]; the last is padded with zeros.
  int64_t panel_stride;
};

struct ProductFunctions {
  int64_t lanes;
  void (*multiply)(const ProductBlock&);
  // The same for at most kStreamedRows rows, where B is not in the cache.
  void (*stream)(const ProductBlock&);
  void (*pack)(const PackBlock&);
  // Runs `rounds` of multiply-adds that touch no memory, and returns how many FLOP that was.
  double (*spin)(int64_t rounds);

  // A register tile reads several panels at once. The gap between panels keeps them from mapping to
  // the same L1 sets, which gains 7% on Skylake.
  int64_t PanelStride(int64_t depth) const { return (depth + (depth % 32 == 0 ? 2 : 0)) * lanes; }
  int64_t PackedSize(int64_t depth, int64_t columns) const {
    return (columns + lanes - 1) / lanes * PanelStride(depth);
  }
};

// The arguments of attention's softmax or of its gradient. Each row must have capacity up to a
// multiple of 128 bytes.
//
// Without `slopes`, each row of `weights` is replaced by softmax(row * scale + mask), where the
// mask is optional; see operators/nn/attention.h. Only the first `seen + i` columns of row i take
// part, and the others become zero.
//
// With `slopes`, `weights` holds that result and `slopes` its gradient, which is replaced by the
// gradient of the input.
struct SoftmaxRows {
  std::byte* weights;
  std::byte* slopes;
  int64_t row_stride;
  int64_t rows;  // At most kSoftmaxRows.
  int64_t columns;
  int64_t seen;
  double scale;
  const std::byte* mask = nullptr;
  bool blind_is_zero = false;
};

inline constexpr int64_t kSoftmaxRows = 32;

struct VectorLibrary {
  std::string_view isa;
  // Null if there is no such function.
  VectorFunction (*find)(const VectorForm&);
  ProductFunctions (*product)(DType);
  void (*softmax)(DType, const SoftmaxRows&);
};

// Returns the library for `isa`, or fails if this CPU lacks it. kAuto and kReference select the
// best that the CPU has.
const VectorLibrary& LibraryFor(Isa isa);

}  // namespace oarlock::cpu
