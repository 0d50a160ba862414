#include "operators/cpu/fused/transpose_kernel.h"

#include <algorithm>
#include <array>

#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kSmallestTransposed = 4096;
// The side of a square that stays in L1.
constexpr int64_t kSquare = 64;

// The two layouts without their axes of size 1, and with neighbouring axes merged where both allow.
std::array<Layout, 2> MergedAxes(const Layout& a, const Layout& b) {
  std::array<Layout, 2> merged;
  for (int axis = 0; axis < a.rank(); ++axis) {
    const int64_t size = a.shape[axis];
    if (size == 1) continue;
    const bool merges = merged[0].rank() > 0 &&
                        merged[0].strides.back() == a.strides[axis] * size &&
                        merged[1].strides.back() == b.strides[axis] * size;
    for (const int side : {0, 1}) {
      Layout& layout = merged[side];
      if (!merges) {
        layout.shape.push_back(1);
        layout.strides.push_back(0);
      }
      layout.shape.back() *= size;
      layout.strides.back() = (side == 0 ? a : b).strides[axis];
    }
  }
  return merged;
}

class TransposeKernel final : public Kernel {
 public:
  explicit TransposeKernel(const PrimitiveCall& call)
      : operands_{call.output(), call.inputs[0]},
        item_size_(ItemSize(call.output().dtype)),
        outer_(MergedAxes(call.output().layout, call.inputs[0].layout)) {
    const auto dense = std::ranges::find(outer_[1].strides, 1) - outer_[1].strides.begin();
    rows_ = outer_[0].shape[dense];
    columns_ = outer_[0].shape.back();
    for (const int side : {0, 1}) {
      Layout& layout = outer_[side];
      step_.operands[side] = {side, layout.strides[dense], layout.strides.back()};
      layout.shape[dense] = layout.shape.back() = 1;
    }
    step_.function =
        LibraryFor(call.isa).find({ElementwiseOp::kCopy, call.output().dtype, call.output().dtype});
    height_ = std::max(kSquare, kSquare * kSquare / columns_ / kSquare * kSquare);
    width_ = std::max(kSquare, kSquare * kSquare / rows_ / kSquare * kSquare);
    needs_.nanoseconds =
        2 * frozen::kCopiedByteNanoseconds * static_cast<double>(call.output().size() * item_size_);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t across = CeilDiv(columns_, width_);
    const int64_t squares = CeilDiv(rows_, height_) * across;
    const auto copy = [&](int64_t begin, int64_t end, std::byte*) {
      for (int64_t square = begin; square < end; ++square) {
        const int64_t row = square % squares / across * height_;
        const int64_t column = square % across * width_;
        std::array<std::byte*, 2> pointers;
        for (const int side : {0, 1}) {
          const VectorStep::Operand& strides = step_.operands[side];
          const int64_t offset = outer_[side].Locate(square / squares) + row * strides.row_stride +
                                 column * strides.column_stride;
          pointers[side] = FirstByte(buffers, operands_[side]) + offset * item_size_;
        }
        step_.function(step_, pointers.data(), std::min(height_, rows_ - row),
                       std::min(width_, columns_ - column));
      }
    };
    ParallelRanges(context, needs_.nanoseconds, outer_[0].shape.Count() * squares, copy);
  }

 private:
  // This and the next have the output, and then the input.
  std::array<Operand, 2> operands_;
  int64_t item_size_;
  std::array<Layout, 2> outer_;  // Of the axes other than the rows and the columns.
  VectorStep step_;
  int64_t rows_;  // The axis along which the input is dense.
  int64_t columns_;
  int64_t height_;
  int64_t width_;
};

}  // namespace

bool IsTransposed(const Operand& operand) {
  if (operand.size() < kSmallestTransposed) return false;
  const Layout runs = operand.layout.Collapse(0, operand.layout.rank());
  return std::abs(runs.strides.back()) > 1 && std::ranges::count(runs.strides, 1) > 0;
}

bool IsTransposition(const PrimitiveCall& call) {
  const Layout& to = call.output().layout;
  return call.def == ops::kCopy && IsTransposed(call.inputs[0]) &&
         to.Collapse(0, to.rank()).strides.back() == 1;
}

std::unique_ptr<Kernel> MakeTransposeKernel(const PrimitiveCall& call) {
  return std::make_unique<TransposeKernel>(call);
}

}  // namespace oarlock::cpu
