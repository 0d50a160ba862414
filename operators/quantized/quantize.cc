#include "operators/quantized/quantize.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "framework/registry.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

Value Quantize(Value x, Value scale, Value zero, int64_t axis, int64_t block) {
  return Call("quantize", {x, scale, zero}, {{"axis", axis}, {"block", block}});
}

Value Dequantize(const Quantized& x, int64_t block) {
  return Call("dequantize", {x.codes, x.scale, x.zero}, {{"axis", x.axis}, {"block", block}});
}

Quantized DynamicQuantize(Value x) {
  const Values parts = CallMany("dynamic_quantize", {x});
  return {parts[0], parts[1], parts[2]};
}

std::pair<double, double> CodeRange(DType dtype) {
  const auto count = static_cast<double>(int64_t{1} << (8 * ItemSize(dtype)));
  return dtype == DType::kUInt8 ? std::pair(0.0, count - 1) : std::pair(-count / 2, count / 2 - 1);
}

Value ZeroCode(Value near, DType dtype) {
  return near.builder().Constant(Tensor::Scalar(dtype, int64_t{0}));
}

namespace {

bool ServesAll(Value parameter) { return parameter.shape().Count() == 1; }

void CheckGranularity(Value x, Value parameter, const Attrs& attrs, const char* what) {
  const int64_t block = attrs.Int("block");
  Require(block >= 0 && block <= std::numeric_limits<int32_t>::max(), "a block cannot have ", block,
          " elements");
  if (ServesAll(parameter) && parameter.rank() <= std::max(x.rank(), 1)) return;
  const int axis = attrs.Axis("axis", x.rank());
  Shape wanted = block > 0 ? x.shape() : Shape{x.shape()[axis]};
  if (block > 0 && wanted[axis] != kUnknownSize) wanted[axis] = CeilDiv(wanted[axis], block);
  Require(Compatible(parameter.shape(), wanted), "the ", what,
          " must be one number or have the shape ", wanted, ", not ", parameter.shape());
}

void CheckParameters(Inputs in, const Attrs& attrs) {
  RequireType(in[1].dtype() == DType::kFloat32, "the scale must be float32, not ", in[1].dtype());
  CheckGranularity(in[0], in[1], attrs, "scale");
  CheckGranularity(in[0], in[2], attrs, "zero point");
}

ValueInfo CodesType(Inputs in, const Attrs& attrs) {
  const DType dtype = in[2].dtype();
  RequireType(in[0].dtype() == DType::kFloat32, "it takes float32, not ", in[0].dtype());
  RequireType(IsByteCode(dtype) || dtype == DType::kInt16,
              "the zero point must be int8, uint8 or int16, not ", dtype);
  CheckParameters(in, attrs);
  return {{dtype, in[0].shape()}};
}

ValueInfo DequantizedType(Inputs in, const Attrs& attrs) {
  const DType dtype = in[0].dtype();
  RequireType(IsInteger(dtype) && dtype != DType::kInt64,
              "the codes must be int8, uint8, int16 or int32, not ", dtype);
  RequireType(in[2].dtype() == dtype, "the codes are ", dtype, ", but the zero point is ",
              in[2].dtype());
  CheckParameters(in, attrs);
  return {{DType::kFloat32, in[0].shape()}};
}

// A scale or a zero, in a shape that broadcasts against `x`.
Value ForEachCode(Value parameter, Value x, const Attrs& attrs) {
  if (ServesAll(parameter)) return parameter.rank() == 0 ? parameter : Reshape(parameter, {});
  const int axis = attrs.Axis("axis", x.rank());
  const int64_t block = attrs.Int("block");
  return block == 0 ? Along(parameter, x, axis)
                    : Take(parameter, axis, FloorDivide(Iota(x, SizeOf(x, axis)), block));
}

// Most zero points and many scales are single constants. A plan is made sooner if no op on those is
// written only to be folded away.
std::optional<double> KnownNumber(Value parameter) {
  const Tensor& known = parameter.info().known;
  return known && known.size() == 1 ? std::optional(known.At<double>(0)) : std::nullopt;
}

// Floats near kRounder are whole numbers, so adding it rounds, with ties to even. The zero goes in
// only afterwards, since an odd one would turn the ties the other way.
Value RoundToCodes(Inputs in, const Attrs& attrs) {
  constexpr double kRounder = 3 << 22;
  const auto [lowest, highest] = CodeRange(in[2].dtype());
  const std::optional<double> zero = KnownNumber(in[2]);
  const Value offset = zero ? Term(kRounder - *zero).Like(in[0])
                            : kRounder - Cast(ForEachCode(in[2], in[0], attrs), DType::kFloat32);
  Value code = KnownNumber(in[1]) == 1 ? in[0] : in[0] / ForEachCode(in[1], in[0], attrs);
  code = code + kRounder - offset;
  // Unlike Maximum and Minimum, these need not keep a NaN, and so take one instruction each.
  const Value low = Term(lowest).Like(code);
  const Value high = Term(highest).Like(code);
  code = Where(low < code, code, low);
  return Cast(Where(code < high, code, high), in[2].dtype());
}

// float32 holds the difference of narrower codes exactly.
Value ScaleCodes(Inputs in, const Attrs& attrs) {
  const DType exact = in[0].dtype() == DType::kInt32 ? DType::kInt32 : DType::kFloat32;
  Value steps = Cast(in[0], exact);
  if (KnownNumber(in[2]) != 0) steps = steps - Cast(ForEachCode(in[2], in[0], attrs), exact);
  return Cast(steps, DType::kFloat32) * ForEachCode(in[1], in[0], attrs);
}

// A tensor of zeros gets the scale 1, as in ONNX Runtime.
Values QuantizeByRange(Inputs in, const Attrs&) {
  const Value x = in[0];
  RequireType(x.dtype() == DType::kFloat32, "it takes float32, not ", x.dtype());
  const Value numbers = x.shape().IsKnown() && x.shape().Count() == 0 ? Term(0).Like(x) : x;
  const Value low = Minimum(Min(numbers), 0);
  const Value range = Maximum(Max(numbers), 0) - low;
  const Value scale = Where(Equal(range, 0), 1, range / 255);
  const Value zero = Quantize(-low, scale, ZeroCode(x, DType::kUInt8));
  return {Quantize(x, scale, zero), scale, zero};
}

// The shape rules also keep the exporter from folding these on weights.
Define Linear(const char* name, Value (*lowering)(Inputs, const Attrs&), ShapeRule rule) {
  return Composite(name, lowering)
      .Arity(3)
      .Attr("axis", 1)
      .Attr("block", 0)
      .Infer(std::move(rule))
      .Traits(kTakesStorageTypes)
      .NoGradient();
}

const Registered kQuantize = Linear("quantize", RoundToCodes, CodesType);
const Registered kDequantize = Linear("dequantize", ScaleCodes, DequantizedType);
const Registered kDynamicQuantize = Composite("dynamic_quantize", QuantizeByRange).NoGradient();

}  // namespace
}  // namespace oarlock
