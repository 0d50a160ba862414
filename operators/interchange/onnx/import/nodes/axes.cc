#include "operators/interchange/onnx/import/nodes/axes.h"

#include <algorithm>
#include <numeric>

namespace oarlock::onnx::importing {

Ints CheckedAxes(const Ints& axes, int rank) {
  Ints checked;
  for (const int64_t axis : axes) {
    Require(std::ranges::count(checked, NormalizeAxis(axis, rank)) == 0, "axis ", axis,
            " is named twice");
    checked.push_back(NormalizeAxis(axis, rank));
  }
  return checked;
}

Ints AxisRange(int begin, int end) {
  Ints axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Value AxesMask(Node& node, Value axes, int rank) {
  const Value ones = AxesArgument(node, axes, rank, 0).PerAxis(node.Integer(1), 0);
  return Cast(ones, DType::kBool);
}

Value WithStaticLength(Node& node, Value vector, int rank_without, int sign) {
  if (vector.shape().IsKnown()) return vector;
  const std::optional<Shape> declared = node.Declared();
  if (!declared) {
    Fail(ErrorKind::kUnsupported,
         "Oarlock lacks tensors whose rank only a run can tell; declare the shape of its output");
  }
  return WithLength(vector, int64_t{sign} * (declared->rank() - rank_without));
}

AxesArgument::AxesArgument(Node& node, Value axes, int rank, int count) {
  const Tensor known = axes ? node.Known(axes) : Tensor();
  if (axes && !known) unknown_ = axes;
  axes_ = CheckedAxes(known ? IntsOf(known) : AxisRange(0, axes ? rank : count), rank);
}

Value AxesArgument::PerAxis(Value values, const Term& neutral) const {
  if (unknown_)
    return Call("index_put", {Full(values, {std::ssize(axes_)}, neutral), values, unknown_});
  return WithLength(values, std::ssize(axes_));
}

Value SizesWithout(Value x, Value dropped, int64_t count) {
  Require(count <= x.rank(), "it has more axes than its input");
  const Value kept =
      Call("argsort", {Cast(dropped, DType::kInt64), Vector(x.builder(), {x.rank() - count})});
  return Call("gather", {ShapeOf(x), kept});
}

}  // namespace oarlock::onnx::importing
