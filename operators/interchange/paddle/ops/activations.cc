// Functions of one element.
#include <cmath>
#include <limits>

#include "operators/interchange/paddle/arguments.h"

namespace oarlock::paddle {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A number that our op takes under one name, and Paddle's under these, with this default.
struct FloatAttribute {
  const char* ours;
  const char* theirs;
  double fallback;
};

Translated Mapped(const char* types, const char* ours,
                  const std::vector<FloatAttribute>& attributes = {}) {
  return {types, "X", "Out", [=](Arguments& op) {
            Attrs attrs;
            for (const FloatAttribute& attribute : attributes)
              attrs.Set(attribute.ours, op.Float(attribute.theirs, attribute.fallback));
            return Call(ours != nullptr ? ours : op.type(), {op.Input()}, attrs);
          }};
}

const Translated kSameName = Mapped(
    "abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfinv exp expm1 floor lgamma "
    "log log10 log1p log2 logical_not "
    "relu sigmoid sign silu sin sinh softsign sqrt tan tanh trunc",
    nullptr);
const Translated kCelu = Mapped("celu", "celu", {{"alpha", "alpha", 1}});
const Translated kElu = Mapped("elu", "elu", {{"alpha", "alpha", 1}});
const Translated kHardShrink =
    Mapped("hard_shrink hardshrink", "hardshrink", {{"threshold", "threshold", 0.5}});
const Translated kHardSigmoid = Mapped("hard_sigmoid hardsigmoid", "hardsigmoid",
                                       {{"slope", "slope", 0.2}, {"offset", "offset", 0.5}});
const Translated kHardTanh =
    Mapped("brelu hardtanh", "hardtanh", {{"min", "t_min", 0}, {"max", "t_max", 24}});
const Translated kLeakyRelu =
    Mapped("leaky_relu", "leaky_relu", {{"slope", "alpha negative_slope", 0.02}});
const Translated kLogSigmoid = Mapped("logsigmoid", "log_sigmoid");
const Translated kMish = Mapped("mish", "mish");
// Paddle 3 rounds a half to the even number, and earlier releases away from zero.
const Translated kRound("round", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  if (const double decimals = op.Float("decimals", 0); decimals != 0) {
    const Value wide = IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64);
    const double unit = std::pow(10, std::abs(decimals));
    return Cast(
        decimals > 0 ? Call("round", {wide * unit}) / unit : Call("round", {wide / unit}) * unit,
        x.dtype());
  }
  if (op.is_json() || !IsFloat(x.dtype())) return Call("round", {x});
  const Value whole = Call("trunc", {x});
  return Where(Call("abs", {x - whole}) >= 0.5, whole + Call("sign", {x}), whole);
});
const Translated kSelu =
    Mapped("selu", "selu",
           {{"scale", "scale", 1.0507009873554805}, {"alpha", "alpha", 1.6732632423543772}});
const Translated kSoftplus =
    Mapped("softplus", "softplus", {{"beta", "beta", 1}, {"threshold", "threshold", 20}});
const Translated kSoftShrink =
    Mapped("softshrink", "softshrink", {{"threshold", "lambda threshold", 0.5}});
const Translated kTanhShrink = Mapped("tanh_shrink", "tanhshrink");
const Translated kThresholdedRelu = Mapped("thresholded_relu", "thresholded_relu",
                                           {{"threshold", "threshold", 1}, {"value", "value", 0}});

const Translated kRelu6("relu6", "X", "Out", [](Arguments& op) {
  return Call("hardtanh", {op.Input()}, {{"min", 0.0}, {"max", op.Float("threshold", 6)}});
});

const Translated kHardSwish("hard_swish hardswish", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const double offset = op.Float("offset", 3);
  const double threshold = op.Float("threshold", 6);
  const double scale = op.Float("scale", 6);
  if (offset == 3 && threshold == 6 && scale == 6) return Call("hardswish", {x});
  return x * Clip(x + offset, 0, threshold) / scale;
});

const Translated kSwish("swish", "X", "Out", [](Arguments& op) {
  const double beta = op.Float("beta", 1);
  return beta == 1 ? Call("silu", {op.Input()}) : op.Input() * Sigmoid(op.Input() * beta);
});

const Translated kGelu("gelu", "X", "Out", [](Arguments& op) {
  return Call("gelu", {op.Input()}, {{"approximate", op.Bool("approximate")}});
});

const Translated kPrelu("prelu", "X Alpha", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const std::string mode = op.Text("mode", "all");
  if (mode == "element") {
    Sizes shape = SizesOf(x, std::min(1, x.rank()), x.rank());
    shape.insert(shape.begin(), 1);
    return Call("prelu", {x, Reshape(op.Input("Alpha"), shape)});
  }
  return Call("prelu", {x, Reshape(op.Input("Alpha"), {-1})},
              {{"axis", op.Text("data_format").ends_with('C') ? -1 : 1}});
});

// Without an epsilon, Paddle 2 passes 0.
const Translated kLogit("logit", "X", "Out", [](Arguments& op) {
  const double epsilon = op.Float("eps", 0);
  const Value p = epsilon > 0 ? Clip(op.Input(), epsilon, 1 - epsilon) : op.Input();
  return Log(p / (1 - p));
});

const Translated kBitwiseNot("bitwise_not", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  if (x.dtype() == DType::kBool) return Call("logical_not", {x});
  return (x.dtype() == DType::kUInt8 ? 255 : -1) - x;
});

const Translated kStanh("stanh", "X", "Out", [](Arguments& op) {
  return Tanh(op.Input() * op.Float("scale_a", 0.67)) * op.Float("scale_b", 1.7159);
});

// As in inference, whatever "is_test" says.
const Translated kRrelu("rrelu", "X", "Out", [](Arguments& op) {
  return Call("leaky_relu", {op.Input()}, {{"slope", (op.Float("lower") + op.Float("upper")) / 2}});
});

const Translated kSwiglu("swiglu", "X Y", "Out", [](Arguments& op) {
  const Values halves =
      op.Has("Y") ? Values{op.Input("X"), op.Input("Y")} : Split(op.Input(), 2, -1);
  return Call("silu", {halves[0]}) * halves[1];
});

const Translated kMaxout("maxout", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), 1);
  const int64_t groups = op.Int("groups");
  Require(groups > 0, "it cannot have ", groups, " groups");
  Sizes shape = SizesOf(x);
  shape[axis] = shape[axis].Over(groups);
  shape.insert(shape.begin() + axis + 1, groups);
  return Max(Reshape(x, shape), {axis + 1});
});

const Translated kSquare("square", "X", "Out", [](Arguments& op) { return Square(op.Input()); });
const Translated kRsqrt("rsqrt", "X", "Out", [](Arguments& op) { return 1 / Sqrt(op.Input()); });
const Translated kReciprocal("reciprocal", "X", "Out",
                             [](Arguments& op) { return 1 / op.Input(); });
const Translated kIsNan("isnan isnan_v2", "X", "Out",
                        [](Arguments& op) { return NotEqual(op.Input(), op.Input()); });

const Translated kIsInf("isinf isinf_v2", "X", "Out",
                        [](Arguments& op) { return Equal(Abs(op.Input()), kInfinity); });
const Translated kIsFinite("isfinite isfinite_v2", "X", "Out",
                           [](Arguments& op) { return Abs(op.Input()) < kInfinity; });

const Translated kSoftmax("softmax log_softmax", "X", "Out", [](Arguments& op) {
  return Call(op.type(), {op.Input()}, {{"axis", op.Int("axis", -1)}});
});

// As in inference, whatever "is_test" says.
const Translated kDropout("dropout", "X Seed p", "Out Mask", [](Arguments& op) {
  if (op.Text("dropout_implementation mode") == "upscale_in_train") return op.Input();
  return op.Input() * (1 - op.Float("dropout_prob p", 0.5));
});

}  // namespace
}  // namespace oarlock::paddle
