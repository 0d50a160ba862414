// Tensors that are made from numbers and shapes alone.
#include "executor/convert/onnx/import/node.h"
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
  return BroadcastTo(Reshape(node.program().Constant(fill), {}), ElementsOf(node.Input()));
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

const Translated kRange("Range", [](Node& node) {
  node.Ignore("stash_type");
  const Value start = Reshape(node.Input(0), {});
  const Value step = Reshape(node.Input(2), {});
  const Value distance = Reshape(node.Input(1), {}) - start;
  const Value steps =
      IsFloat(start.dtype()) ? Call("ceil", {distance / step}) : -FloorDivide(-distance, step);
  const Size count(node.Settled(Maximum(Cast(steps, DType::kInt64), 0)));
  return Iota(start, count, start.dtype()) * step + start;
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
  const Size depth(Cast(node.Settled(node.Input(1)), DType::kInt64));
  const Value wrapped = Where(labels < 0, labels + depth.In(node.program()), labels);
  const Value is_hot = Equal(wrapped, Along(Iota(labels, depth), labels, axis));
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

}  // namespace
}  // namespace oarlock::onnx::importing
