#include "operators/quantized/layers.h"

#include "operators/image/channels.h"
#include "operators/image/window.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

Value AsOneNumber(Value x) { return x.rank() == 0 ? x : Reshape(x, {}); }

// Makes it 0-d, or a vector of this length. A vector of an unknown length may turn out to be
// either.
Value OneOrEach(Value x, const Size& length) {
  if (x.shape().Count() == 1) return AsOneNumber(x);
  return x.shape().IsKnown() ? x : BroadcastTo(x, {length});
}

Quantized AsSums(Value sums, Value first_scale, Value second_scale, int64_t axis) {
  const Value scale = AsOneNumber(first_scale) * second_scale;
  return {sums, scale, ZeroCode(sums, DType::kInt32), axis};
}

}  // namespace

Value MatMulOfCodes(Value a, Value b, Value a_zero, Value b_zero) {
  Require(a.rank() > 0 && b.rank() > 0, "the operands cannot be 0-d");
  if (a_zero.shape().Count() == 1 || a.rank() == 1) a_zero = AsOneNumber(a_zero);
  if (a_zero.rank() == 1) a_zero = Unsqueeze(a_zero, {1});
  if (b_zero.rank() <= 1 || b_zero.shape().Count() == 1) {
    b_zero = b.rank() == 1 ? AsOneNumber(b_zero) : OneOrEach(b_zero, SizeOf(b, b.rank() - 1));
    return Call("integer_matmul", {a, b, a_zero, b_zero});
  }
  // The kernel takes no zeros that vary over the batch. They multiply the sums of the rows of `a`.
  Require(a.rank() > 1 && Compatible(b_zero.shape()[b_zero.rank() - 2], 1),
          "the zero points of the right operand must be [..., 1, columns]");
  const Value none = ZeroCode(b, b.dtype());
  const Value ones = Full(b, {SizeOf(a, a.rank() - 1), 1}, 1);
  const Value row_sums = Call("integer_matmul", {a, ones, a_zero, none});
  const Value excess = row_sums * Cast(b_zero, DType::kInt32);
  return Call("integer_matmul", {a, b, a_zero, none}) - excess;
}

Value ConvOfCodes(Value x, Value w, Value x_zero, Value w_zero, const Attrs& attrs) {
  Require(w.rank() == x.rank() && x.rank() >= 3, "the weights must have the rank of the input");
  x_zero = AsOneNumber(x_zero);
  w_zero = OneOrEach(w_zero, SizeOf(w, 0));
  if (x.rank() == kVolumeRank) {
    // The integer kernel has no third axis, and float64 holds these sums exactly too.
    const auto centered = [](Value codes, Value zero) {
      const Value wide = Cast(zero.rank() == 0 ? zero : Along(zero, codes, 0), DType::kFloat64);
      return Cast(codes, DType::kFloat64) - wide;
    };
    const Value sums = Call("conv", {centered(x, x_zero), centered(w, w_zero)}, attrs);
    return Cast(Cast(sums, DType::kInt64), DType::kInt32);
  }
  const Value y = Call(
      "integer_conv",
      {ToPlane(FromUserOrder(x, attrs)), w.rank() == 3 ? Unsqueeze(w, {3}) : w, x_zero, w_zero},
      WindowAttrs(attrs).Set("groups", attrs.Int("groups")));
  return ToUserOrder(FromPlane(y, x.rank()), attrs);
}

Quantized QuantizedMatMul(const Quantized& a, const Quantized& b) {
  return AsSums(MatMulOfCodes(a.codes, b.codes, a.zero, b.zero), a.scale, b.scale, -1);
}

Quantized QuantizedConv(const Quantized& x, const Quantized& w, const Attrs& attrs) {
  return AsSums(ConvOfCodes(x.codes, w.codes, x.zero, w.zero, attrs), x.scale, w.scale,
                attrs.Bool("channels_last") ? -1 : 1);
}

}  // namespace oarlock
