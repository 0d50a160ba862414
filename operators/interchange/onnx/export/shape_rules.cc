// Sizes, views, concatenation and padding.
#include <algorithm>
#include <numeric>

#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

// The first input, or what that was reshaped from, if it is known to have the output's shape.
Value AlreadyShaped(const Site& op) {
  const GraphValue* value = &GraphValueOf(op.in[0]);
  while (op.output().shape.IsKnown()) {
    if (value->shape == op.output().shape) return op.writer.ValueOf(value);
    const Node* node = value->producer;
    if (node == nullptr ||
        (node->type != "Reshape" && node->type != "Squeeze" && node->type != "Unsqueeze")) {
      break;
    }
    value = node->inputs[0];
  }
  return {};
}

// Without "allowzero", a size of 0 would stand for that of the input.
Value Reshaped(const Site& op) {
  if (const Value same = AlreadyShaped(op)) return same;
  return op.Write("Reshape", {op.in[0], op.in[1]}, {{"allowzero", 1}});
}

Rule WithAxes(const char* type) {
  return [type](const Site& op) {
    const Ints& axes = op.attrs.Get<Ints>("axes");
    if (axes.empty()) return op.in[0];
    if (const Value same = AlreadyShaped(op)) return same;
    return op.Write(type, {op.in[0], op.writer.List(axes)});
  };
}

Value Expanded(const Site& op) {
  if (op.output().shape.IsKnown() && op.output().shape == op.in[0].shape()) return op.in[0];
  if (op.in[0].dtype() == DType::kBFloat16)  // ONNX Runtime has no kernel.
    return Cast(Call(op.def.name, {Widened(op.in[0]), op.in[1]}, op.attrs), DType::kBFloat16);
  return op.Write("Expand", {op.in[0], op.in[1]});
}

Value Permuted(const Site& op, Ints order) {
  Value x = op.in[0];
  for (int64_t& axis : order) axis = NormalizeAxis(axis, x.rank());
  if (const Node* node = GraphValueOf(x).producer; node != nullptr && node->type == "Transpose") {
    for (int64_t& axis : order) axis = node->attrs.Get<Ints>("perm")[axis];
    x = op.writer.ValueOf(node->inputs[0]);
  }
  return std::ranges::is_sorted(order) ? x : op.Write("Transpose", {x}, {{"perm", order}});
}

template <bool kFirst>
Value ChannelsMoved(const Site& op) {
  Ints order(op.in[0].rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, kFirst ? order.end() - 1 : order.begin() + 2, order.end());
  return Permuted(op, order);
}

Value Sliced(const Site& op) {
  const Value x = op.in[0];
  const int axis = op.attrs.Axis("axis", x.rank());
  const int64_t step = op.attrs.Int("step");
  const auto bound = [&](int index) {
    const Value bounds = op.in[1];
    const ValueInfo type = {{DType::kInt64, {1}}};
    if (GraphValueOf(bounds).is_constant)
      return op.writer.List({bounds.info().known.At<int64_t>(index)});
    return op.writer.Write(type, "Gather", {bounds, op.writer.List({index})});
  };
  const Value start = bound(0);
  Value stop = bound(1);
  if (step < 0) {
    // Python takes nothing from a start before the first element, where ONNX takes that one. And
    // ONNX Runtime reads the largest integer as a stop before the first.
    const Value size = SizeOf(x, axis).In(op.writer);
    stop = Where(start < -size, 0, Where(stop < size, stop, size));
  }
  return op.Write("Slice", {x, start, stop, op.writer.List({axis}), op.writer.List({step})});
}

Value Unsliced(const Site& op) {
  const Value part = op.in[0];
  const int axis = op.attrs.Axis("axis", part.rank());
  const Size size(Slice(op.in[1], 0, 2, 3));
  const Value positions =
      Call("slice", {Iota(part, size), Slice(op.in[1], 0, 0, 2)}, {{"step", op.attrs.Int("step")}});
  return Call("index_put", {Full(part, SizesWith(part, axis, size), 0), part, positions},
              {{"axis", axis}});
}

Values SplitAsOneNode(const Site& op) {
  const int axis = op.attrs.Axis("axis", op.in[0].rank());
  Shape lengths;
  for (const ValueInfo& part : op.outputs) lengths.push_back(part.shape[axis]);
  if (!lengths.IsKnown()) return {};
  return op.writer.WriteNode(op.outputs, {.type = "Split", .attrs = {{"axis", axis}}},
                             {op.in[0], op.writer.List(lengths)});
}

Value Concatenated(const Site& op) {
  if (op.in.size() == 1) return op.in[0];
  return op.Write("Concat", {op.in.begin(), op.in.end()}, {{"axis", op.attrs.Int("axis")}});
}

Value IotaAsRange(const Site& op) {
  const Value range =
      op.writer.Write({{DType::kInt64, op.output().shape}}, "Range",
                      {Size(0).In(op.writer), Size(op.in[0]).In(op.writer), Size(1).In(op.writer)});
  return Cast(range, op.output().dtype);
}

// Runtimes merge a single Pad node into a convolution that follows.
Value PadAsOneNode(const Site& op) {
  const Value x = op.in[0];
  const Ints& padding = op.attrs.Get<Ints>("padding");
  const std::string& mode = op.attrs.String("mode");
  if (!IsFloat(x.dtype()) || mode == "circular" || x.rank() == 0 || std::ranges::min(padding) < 0)
    return {};
  Ints pads(padding.size());
  for (size_t i = 0; i < padding.size(); ++i) pads[i % 2 * x.rank() + i / 2] = padding[i];
  return op.Write("Pad", {x, op.writer.List(pads), Term(op.attrs.Float("value")).Like(x)},
                  {{"mode", mode == "replicate" ? "edge" : mode}});
}

}  // namespace

Rules ShapeRules() {
  return {
      {"shape", [](const Site& op) { return op.Write("Shape", {op.in[0]}); }},
      {"iota", IotaAsRange},
      {"reshape", Reshaped},
      {"squeeze", WithAxes("Squeeze")},
      {"unsqueeze", WithAxes("Unsqueeze")},
      {"broadcast_to", Expanded},
      {"broadcast_with", Expanded},
      {"transpose", [](const Site& op) { return Permuted(op, op.attrs.Get<Ints>("perm")); }},
      {"channels_first", ChannelsMoved<true>},
      {"channels_last", ChannelsMoved<false>},
      {"slice", Sliced},
      {"unslice", Unsliced},
      {"split", SplitAsOneNode},
      {"concat", Concatenated},
      {"pad", PadAsOneNode},
  };
}

}  // namespace oarlock::onnx
