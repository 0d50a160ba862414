// Fourier transforms. The last axis holds a real number, or a real and an imaginary part.
#include <optional>

#include "operators/interchange/onnx/import/node.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// Cuts an axis to this size, or fills it up with zeros.
Value Fitted(Value x, int axis, const Size& size) {
  const Size lacking(Maximum(size.Minus(SizeOf(x, axis)).In(x.builder()), 0));
  const Value filled = Concat({x, Full(x, SizesWith(x, axis, lacking), 0)}, axis);
  return Reshape(Slice(filled, axis, 0, size), SizesWith(x, axis, size));
}

// The real signal whose spectrum starts with `half`. The rest mirrors its conjugate.
Value RealSignal(Value half, const std::optional<Size>& given) {
  const int axis = half.rank() - 2;
  const Size length = given.value_or(SizeOf(half, axis).Minus(1).Times(2));
  const Size bins = length.Over(2).Plus(1);
  half = Fitted(Reshape(half, SizesWith(half, axis + 1, 2)), axis, bins);
  const Value mirrored = ReversedAlong(Slice(half, axis, 1, length.Minus(bins).Plus(1)), axis);
  const Value signs = 1 - 2 * Iota(half, 2, half.dtype());
  const Value whole = Concat({half, mirrored * signs}, axis);
  return Slice(Call("dft", {whole}, {{"inverse", true}}), -1, 0, 1);
}

Value TransformedAlong(Node& node, Value x, int axis) {
  const int last = x.rank() - 2;
  const bool inverse = node.Bool("inverse");
  const bool onesided = node.Bool("onesided");
  std::optional<Size> length;
  if (const Value given = node.Optional(1)) {
    const Value number = Size(node.Folded(given)).In(node.program());
    length = CheckedSize(Size(number), number > 0, "dft_length must be above 0");
  }
  x = WithAxisMoved(x, axis, last);
  const Value y = inverse && onesided ? RealSignal(x, length)
                                      : Call("dft", {length ? Fitted(x, last, *length) : x},
                                             {{"inverse", inverse}, {"onesided", onesided}});
  return WithAxisMoved(y, last, axis);
}

// An axis that only a run can tell becomes the second of four.
Value TransformedAlongUnknown(Node& node, Value x, Value given) {
  const int last = x.rank() - 1;
  const Value number = Where(given < 0, given + x.rank(), given);
  const Value axis = CheckedIndices(number, (number >= 0) & (number < last),
                                    "the axis must be one of those before the last");
  const Value positions = Iota(x, last);
  const Value sizes = Slice(ShapeOf(x), 0, 0, last);
  const auto count = [&](Value among) { return Size(Call("prod", {Where(among, sizes, 1)})); };
  const Sizes parts = {count(positions < axis), count(Equal(positions, axis)),
                       count(positions > axis), SizeOf(x, last)};
  const Value y = TransformedAlong(node, Reshape(x, parts), 1);
  Sizes shape = ElementsOf(Where(Equal(positions, axis), SizeOf(y, 1).In(node.program()), sizes));
  shape.push_back(SizeOf(y, 3));
  return Reshape(y, shape);
}

const Translated kDft("DFT", [](Node& node) {
  const Value x = node.Input();
  Require(x.rank() >= 2, "it takes a signal of rank 2 or more");
  Size axis = -2;
  if (node.opset() < 20) {
    axis = node.Int("axis", 1);
  } else if (const Value given = node.Optional(2)) {
    axis = Size(node.Folded(given));
  }
  if (!axis.is_known()) return TransformedAlongUnknown(node, x, axis.In(node.program()));
  const int known = NormalizeAxis(axis.number(), x.rank());
  Require(known < x.rank() - 1, "the axis must be one of those before the last");
  return TransformedAlong(node, x, known);
});

// PyTorch writes a real signal without its last axis, and ONNX Runtime takes that.
const Translated kStft("STFT", [](Node& node) {
  const Value x = node.Input().rank() == 2 ? Unsqueeze(node.Input(), {2}) : node.Input();
  const Value window = node.Optional(2);
  Require(x.rank() == 3, "it takes a signal of rank 3");
  Require(!window || window.rank() == 1, "the window must be a vector");
  const Value step = Size(node.Folded(node.Input(1))).In(node.program());
  const Size length = node.Optional(3) ? Size(node.Folded(node.Input(3)))
                      : window         ? SizeOf(window, 0)
                                       : SizeOf(x, 1);
  const Value slack = SizeOf(x, 1).Minus(length).In(node.program());
  const Size count =
      CheckedSize(Size(FloorDivide(slack, Maximum(step, 1)) + 1), (step > 0) & (slack >= 0),
                  "the step must be above 0, and a frame must fit in the signal");
  Value frames = Take(x, 1, Unsqueeze(Iota(x, count) * step, {1}) + Iota(x, length));
  if (window) frames = frames * Reshape(window, {length, 1});
  return Call("dft", {frames}, {{"onesided", node.Bool("onesided", true)}});
});

}  // namespace
}  // namespace oarlock::onnx::importing
