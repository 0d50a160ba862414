// Writes elementwise ops as lane instructions. For the elementary functions it runs the templates
// of elementary-inl.h on symbolic vectors, so generated code and the precompiled steps do the
// same operations.
#pragma once

#include <span>

#include "operators/fusion/elementwise_ops.h"
#include "operators/lanes/lane_program.h"

namespace oarlock {

// Adds instructions on vectors of one type and size.
struct LaneWriter {
  LaneBuilder& builder;
  DType dtype;
  int bytes;

  int Op(LaneOp op, int a, int b = kNoValue, int c = kNoValue) const {
    return builder.Add({op, dtype, bytes, {a, b, c}});
  }
  int Bits(uint64_t bits) const { return builder.Uniform(dtype, bits, bytes); }
  int Number(double number) const;
  int Not(int mask) const { return Op(LaneOp::kXor, mask, Bits(~uint64_t{0})); }
};

// `input` is the type of the op's last input. Conversions between numbers are not traced here,
// since they may change the number of lanes.
bool CanTrace(ElementwiseOp op, DType input, DType output);
// Whether the op takes some twenty instructions or more.
bool IsElementary(ElementwiseOp op);
// Whether the op's code has a guard, for inputs that only its precompiled step can take.
bool HasRareCase(ElementwiseOp op);

// Bools are masks of the writer's type, which is that of the op's other operands.
int Trace(const LaneWriter& writer, ElementwiseOp op, DType input, DType output,
          std::span<const int> inputs);
// Casts among float32, int32, uint8 and int8, whose lanes can all be 32-bit words. The result of a
// cast to bytes is right only in its low bits, until it has passed through TraceWrap.
bool IsCastOfWords(ElementwiseOp op, DType input, DType output);
int TraceCastOfWords(const LaneWriter& writer, DType input, DType output, int x);
int TraceWrap(const LaneWriter& writer, DType dtype, int x);
// Reduces x over each row, to the element at `pointer`.
void TraceReduction(const LaneWriter& writer, ElementwiseOp op, int x, int pointer);
// What x * 1 gives in the flushing mode, computed in either.
int TraceFlush(const LaneWriter& writer, int x);

}  // namespace oarlock
