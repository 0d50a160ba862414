// Tensors that are made from numbers and shapes alone.
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

const Translated kConstant("Constant", [](Node& node) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (node.Has(name)) return node.program().Constant(node.AsTensor(name));
  }
  Fail(ErrorKind::kUnsupported, "Oarlock lacks strings and sparse tensors");
});

const Translated kConstantOfShape("ConstantOfShape", [](Node& node) {
  const Tensor fill = node.Has("value") ? node.AsTensor("value") : Tensor::Of<float>({}, {0});
  return BroadcastTo(Reshape(node.program().Constant(fill), {}),
                     ElementsOf(WithStaticLength(node, node.Input())));
});

const Translated kShape("Shape", [](Node& node) {
  const Value sizes = ShapeOf(node.Input());
  if (!node.Has("start") && !node.Has("end")) return sizes;
  return Slice(sizes, 0, std::max(node.Int("start", 0), -kEnd),
               std::max(node.Int("end", kEnd), -kEnd));
});

const Translated kSize("Size", [](Node& node) {
  return Product(SizesOf(node.Input())).In(node.program());
});

// The distance may overflow, so each end is divided by the step on its own.
Value IntegerSteps(Value start, Value limit, Value step) {
  const auto is_before = [&](Value a, Value b) {
    const Value rises = a < b;
    const Value falls = b < a;
    return Where(step > 0, rises, falls);
  };
  const Value whole = FloorDivide(limit, step);
  const Value rest = Call("remainder", {start, step});
  const Value partial = Cast(is_before(rest, Call("remainder", {limit, step})), DType::kInt64);
  const Value count = whole - FloorDivide(start, step) + partial;
  return Where(is_before(start, limit), count, 0);
}

// Floats are counted in float64, where 0.3f / 0.1f does not round down to 3.
const Translated kRange("Range", [](Node& node) {
  node.Ignore("stash_type");
  const DType dtype = node.Input().dtype();
  const DType wide = IsFloat(dtype) ? DType::kFloat64 : DType::kInt64;
  const auto number = [&](int input) { return Cast(Reshape(node.Input(input), {}), wide); };
  const Value start = number(0);
  const Value limit = number(1);
  const Value step = node.Folded(number(2));
  Size count = 0;
  if (IsFloat(dtype)) {
    const Value steps = Call("ceil", {(limit - start) / step});
    const Value ends = steps < static_cast<double>(kEnd);
    count = CheckedSize(Size(node.Folded(Cast(Maximum(steps, 0), DType::kInt64))),
                        node.Folded(ends & NotEqual(step, 0)), "the range has no end");
  } else if (step.info().IsConstant() && step.info().known.At<int64_t>(0) == 1) {
    count = Size(Maximum(limit, start) - start);
  } else {
    count = CheckedSize(Size(IntegerSteps(start, limit, step)), NotEqual(step, 0),
                        "the range has no end");
  }
  return Cast(Iota(start, count, wide) * step + start, dtype);
});

const Translated kEyeLike("EyeLike", [](Node& node) {
  return Cast(Equal(Diagonals(node.Input()), node.Int("k", 0)),
              node.Type("dtype", node.Input().dtype()));
});

const Translated kTrilu("Trilu", [](Node& node) {
  const Value edge = node.Optional(1) ? Reshape(node.Input(1), {}) : node.Integer(0);
  const Value diagonals = Diagonals(node.Input());
  return Where(node.Bool("upper", true) ? diagonals >= edge : diagonals <= edge, node.Input(), 0);
});

const Translated kOneHot("OneHot", [](Node& node) {
  const int axis = node.Axis(-1, node.Input().rank() + 1);
  const Value labels = Unsqueeze(Cast(node.Input(), DType::kInt64), {axis});
  const Size depth(Cast(node.Folded(node.Input(1)), DType::kInt64));
  const Value wrapped = Where(labels < 0, labels + depth.In(node.program()), labels);
  const Value is_hot = Equal(wrapped, Along(Iota(labels, depth), labels, axis));
  node.SetOutputType(node.NarrowType(2));
  const Values choices = Split(Reshape(node.Input(2), {2}), 2, 0);
  return Where(is_hot, choices[1], choices[0]);
});

// The numbers are Oarlock's, which `seed` decides.
const Translated kRandom(
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike", [](Node& node) {
      node.Ignore("seed");
      const Value like = node.type().ends_with("Like") ? node.Input() : Value();
      const Sizes shape = like ? SizesOf(like) : SizesOf(Shape(node.List("shape")));
      const DType dtype = node.Type("dtype", like ? like.dtype() : DType::kFloat32);
      const Value key = RandomKey(node.program());
      return node.type().starts_with("RandomNormal")
                 ? Normal(key, shape, node.Float("mean", 0), node.Float("scale", 1), dtype)
                 : Uniform(key, shape, node.Float("low", 0), node.Float("high", 1), dtype);
    });

const Translated kBernoulli("Bernoulli", [](Node& node) {
  node.Ignore("seed");
  const Value flags = Call("bernoulli", {RandomKey(node.program()), node.Input()});
  return Cast(flags, node.Type("dtype", flags.dtype()));
});

const Translated kMultinomial("Multinomial", [](Node& node) {
  node.Ignore("seed");
  const Values inputs = {RandomKey(node.program()), Softmax(node.Input()),
                         node.Integer(node.Int("sample_size", 1))};
  return Cast(Call("multinomial", inputs, {{"replacement", true}}),
              node.Type("dtype", DType::kInt32));
});

}  // namespace
}  // namespace oarlock::onnx::importing
