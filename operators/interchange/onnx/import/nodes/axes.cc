#include "executor/convert/onnx/import/nodes/axes.h"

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

Value NamedAxes(Node& node, Value axes, int rank) {
  const Value ones = SettingAxes(node, axes, rank, 0).Arrange(node.Integer(1), 0);
  return Cast(ones, DType::kBool);
}

SettingAxes::SettingAxes(Node& node, Value axes, int rank, int count) {
  const Tensor known = axes ? node.Known(axes) : Tensor();
  if (axes && !known) unknown_ = axes;
  axes_ = CheckedAxes(known ? IntsOf(known) : AxisRange(0, axes ? rank : count), rank);
}

Value SettingAxes::Arrange(Value settings, const Term& neutral) const {
  if (unknown_)
    return Call("index_put", {Full(settings, {std::ssize(axes_)}, neutral), settings, unknown_});
  Require(settings.shape() == Shape{std::ssize(axes_)}, "it takes a vector of ", axes_.size(),
          " settings, one for each axis, not ", TensorType(settings.info()));
  return settings;
}

Value SizesWithout(Value x, Value dropped, int64_t count) {
  Require(count <= x.rank(), "it has more axes than its input");
  const Value kept =
      Call("argsort", {Cast(dropped, DType::kInt64), Vector(x.builder(), {x.rank() - count})});
  return Call("gather", {ShapeOf(x), kept});
}

}  // namespace oarlock::onnx::importing
