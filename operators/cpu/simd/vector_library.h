// The precompiled vector code, once for each instruction set. Every set with FMA gives the same
// bits: no function's order of operations depends on the width of a vector.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "framework/dtype.h"
#include "framework/prefetcher.h"

namespace oarlock::cpu {

struct VectorStep;

// Runs one step of a tile program over a table of rows.
using VectorFunction = void (*)(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                                int64_t columns);

struct VectorStep {
  struct Operand {
    int32_t pointer = 0;        // Index of its first element's address.
    int64_t row_stride = 0;     // In elements.
    int64_t column_stride = 0;  // Only "copy" takes any but 1, or 0 for a broadcast input.
  };

  VectorFunction function = nullptr;
  int64_t columns = 0;
  bool flat = false;  // The rows follow one another in every operand, and so run as one.
  std::array<Operand, 4> operands;  // The output, then the inputs.
  // A hint. While it works, the step fetches a table of its own size into the cache: the one that
  // starts this many elements past the operand `ahead`.
  Operand ahead = {};
  int64_t ahead_offset = 0;
};

// Which function is wanted.
struct VectorForm {
  std::string_view name;          // Of a primitive.
  DType input = DType::kFloat32;  // Of its last input.
  DType output = DType::kFloat32;
  // Elementwise: bit i is set if input i has one value for each row.
  unsigned broadcast = 0;
  // Elementwise: there is only ever one element.
  bool single = false;
  // A reduction folds each row, or folds the rows into the output, or sets the output to their
  // fold.
  enum class Fold : uint8_t { kRows, kIntoColumns, kColumns } fold = Fold::kRows;
  // A second op, on the first's result and one more input. Each of the two rounds as it would
  // alone.
  std::string_view then = {};
  bool then_on_right = false;  // The first's result is the second's right operand.
};

// c = a b, or c += a b. Each element is one chain of fused multiply-adds from zero, in order of
// depth.
struct ProductBlock {
  const std::byte* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  // In panels one vector wide, of which all lanes can be read.
  const std::byte* b;
  int64_t b_panel_stride;
  int64_t b_depth_stride;
  std::byte* c;
  int64_t c_row_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;  // At most kMaxDepth.
  bool accumulate;
  bool continues = false;  // A hint: the next rows of A will be wanted next.
  Prefetcher* upcoming = nullptr;
};

inline constexpr int64_t kMaxDepth = 256;
inline constexpr int64_t kTileRows = 6;

struct PackBlock {
  const std::byte* from;
  int64_t depth_stride;
  int64_t column_stride;
  int64_t depth;
  int64_t columns;
  std::byte* panels;  // Each is [depth, lanes]; the last is filled up with zeros.
  int64_t panel_stride;
};

struct ProductFunctions {
  int64_t lanes;
  void (*multiply)(const ProductBlock&);
  void (*pack)(const PackBlock&);
  // Runs `rounds` of multiply-adds that touch no memory, and returns how many FLOP that was.
  double (*spin)(int64_t rounds);

  // A tile reads several panels at once. The gap keeps them out of each other's sets in L1, which
  // is worth 7% on Skylake.
  int64_t PanelStride(int64_t depth) const { return (depth + (depth % 32 == 0 ? 2 : 0)) * lanes; }
  int64_t PackedSize(int64_t depth, int64_t columns) const {
    return (columns + lanes - 1) / lanes * PanelStride(depth);
  }
};

// Replaces `weights` by the softmax of each row times `scale`. Row i sees only its first `seen + i`
// columns, and is zero in the others. Or with `slopes`, which are the gradient of that result,
// replaces those by the gradient of its input. Each row has room up to a multiple of 128 bytes.
struct SoftmaxRows {
  std::byte* weights;
  std::byte* slopes;
  int64_t row_stride;
  int64_t rows;  // At most kSoftmaxRows.
  int64_t columns;
  int64_t seen;
  double scale;
};

inline constexpr int64_t kSoftmaxRows = 32;

struct VectorLibrary {
  std::string_view isa;
  // Null if there is no such function.
  VectorFunction (*find)(const VectorForm&);
  ProductFunctions (*product)(DType);
  // Numbers [first, first + count) of a key's row.
  void (*random_units)(DType, int64_t key, int64_t first, int64_t count, std::byte* out);
  void (*softmax)(DType, const SoftmaxRows&);
};

// The one that FLAGS_cpu_isa names, by default the best that this CPU has.
const VectorLibrary& ActiveLibrary();

}  // namespace oarlock::cpu
