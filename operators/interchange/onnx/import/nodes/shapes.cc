// Ops that rearrange a tensor, cut it up or join several.
#include "executor/convert/shapes.h"

#include "executor/convert/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

const Translated kIdentity("Identity", [](Node& node) { return node.Input(); });

// In [0, 0, -1], the last size can be known though the first two are not.
void ResolveRest(Value x, const Tensor& asked, int copied, Sizes& shape) {
  const int last = static_cast<int>(shape.size()) - 1;
  if (!asked || last < 0 || last > copied) return;
  Ints pattern(last, 0);
  pattern.push_back(-1);
  if (IntsOf(asked) == pattern) shape[last] = x.shape().Count(last, x.rank());
}

// A 0 stands for the input's size, unless `allowzero` is set.
const Translated kReshape("Reshape", [](Node& node) {
  const Value x = node.Input();
  Sizes shape = ElementsOf(node.Input(1));
  const int copied =
      node.Bool("allowzero") ? 0 : std::min(x.rank(), static_cast<int>(shape.size()));
  for (int axis = 0; axis < copied; ++axis) {
    Size& size = shape[axis];
    if (size.is_known()) {
      if (size.number() == 0) size = SizeOf(x, axis);
      continue;
    }
    const Value asked = size.In(node.program());
    const Value is_zero = Equal(asked, 0);
    size = Size(Where(is_zero, SizeOf(x, axis).In(node.program()), asked));
  }
  ResolveRest(x, node.Input(1).info().known, copied, shape);
  return Reshape(x, shape);
});

const Translated kFlatten("Flatten", [](Node& node) {
  const Value x = node.Input();
  return AsMatrix(x, node.Int("axis", 1) == x.rank() ? x.rank() : node.Axis(1, x.rank()));
});

const Translated kSqueeze("Squeeze", [](Node& node) {
  const Value x = node.Input();
  const Value axes = node.Setting(1, "axes");
  if (axes && axes.shape().Count() != 0) {
    if (const Tensor known = node.Known(axes)) return Squeeze(x, IntsOf(known));
    const Value dropped = NamedAxes(node, axes, x.rank());
    return Call("reshape", {x, SizesWithout(x, dropped, std::ssize(ElementsOf(axes)))});
  }
  RequireSupport(x.shape().IsKnown(), "tensors whose rank only a run can tell; name the axes");
  Shape shape = x.shape();
  std::erase(shape, 1);
  return Reshape(x, SizesOf(shape));
});

const Translated kUnsqueeze("Unsqueeze", [](Node& node) {
  const Value x = node.Input();
  const Value axes = node.Has("axes") ? node.Setting(1, "axes") : node.Input(1);
  if (const Tensor known = node.Known(axes)) return Unsqueeze(x, IntsOf(known));
  const Value added = NamedAxes(node, axes, x.rank() + static_cast<int>(ElementsOf(axes).size()));
  const Value sources = Call("cumsum", {Call("logical_not", {added})}) - 1;
  return Call("reshape", {x, Where(added, 1, Call("gather", {ShapeOf(x), sources}))});
});

const Translated kTranspose("Transpose", [](Node& node) {
  const Ints axes = AxisRange(0, node.Input().rank());
  return Transpose(node.Input(), node.List("perm", {axes.rbegin(), axes.rend()}));
});

const Translated kExpand("Expand", [](Node& node) {
  return Call("broadcast_with", {node.Input(), Vector(node.program(), ElementsOf(node.Input(1)))});
});

const Translated kTile("Tile", [](Node& node) {
  return Call("tile", {node.Input(), Vector(node.program(), ElementsOf(node.Input(1)))});
});

const Translated kConcat("Concat",
                         [](Node& node) { return Concat(node.InputsFrom(0), node.Int("axis")); });

// Without lengths the parts are equal, but for a shorter last one.
const Translated kSplit("Split", [](Node& node) {
  const Value x = node.Input();
  const int axis = node.Axis(0, x.rank());
  const int count = node.outputs();
  Require(count > 0 && node.Int("num_outputs", count) == count,
          "it has the wrong number of outputs");
  const Value given = node.Setting(1, "split");
  const Size size = SizeOf(x, axis);
  if (given && given.info().IsConstant())
    return CallMany("split", {x}, {{"axis", axis}, {"sections", IntsOf(given.info().known)}});
  if (!given && size.is_known() && size.number() % count == 0) return Split(x, count, axis);
  Values parts;
  Size start = 0;
  for (const Size& length :
       given ? ElementsOf(given) : Sizes(count, size.Plus(count - 1).Over(count))) {
    const Size stop = start.Plus(length);
    parts.push_back(Slice(x, axis, start, stop));
    start = stop;
  }
  return parts;
});

// The lowest int64 marks what inference does not know, so the next one stands for it.
Sizes SliceBounds(Node& node, Value bounds) {
  if (const Tensor known = node.Known(bounds)) {
    Shape numbers = IntsOf(known);
    std::ranges::replace(numbers, kUnknownElement, -kEnd);
    return SizesOf(numbers);
  }
  Sizes sizes = ElementsOf(bounds);
  for (Size& size : sizes) {
    if (!size.is_known()) size = Size(Maximum(size.In(node.program()), -kEnd));
  }
  return sizes;
}

// Our slice has a fixed step, so this gathers.
Value SliceByUnknownStep(Value x, int axis, const Size& start, const Size& stop, Value step) {
  const Value size = SizeOf(x, axis).In(x.builder());
  const Value lowest = Minimum(Call("sign", {step}), 0);
  const auto resolve = [&](const Size& given) {
    const Value bound = given.In(x.builder());
    return Clip(bound + Where(bound < 0, size, 0), lowest, size + lowest);
  };
  const Value first = resolve(start);
  const Size count(Maximum(-FloorDivide(first - resolve(stop), step), 0));
  return Take(x, axis, Iota(x, count) * step + first);
}

const Translated kSlice("Slice", [](Node& node) {
  const bool by_attributes = node.opset() < 10;
  const Value given_starts = by_attributes ? node.Integers(node.List("starts")) : node.Input(1);
  const Value given_stops = by_attributes ? node.Integers(node.List("ends")) : node.Input(2);
  const auto count = static_cast<int>(ElementsOf(given_starts).size());
  Value x = node.Input();
  const SettingAxes along(node, node.Setting(3, "axes"), x.rank(), count);
  const Sizes starts = SliceBounds(node, along.Arrange(given_starts, 0));
  const Sizes stops = SliceBounds(node, along.Arrange(Cast(given_stops, DType::kInt64), kEnd));
  const Sizes steps =
      node.Optional(4) ? ElementsOf(along.Arrange(node.Input(4), 1)) : Sizes(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto axis = static_cast<int>(along.axes()[i]);
    x = steps[i].is_known()
            ? Slice(x, axis, starts[i], stops[i], steps[i].number())
            : SliceByUnknownStep(x, axis, starts[i], stops[i], steps[i].In(node.program()));
  }
  return x;
});

// Returns the size of a block, and whether the channels are the outer part of the depth.
std::pair<int64_t, bool> BlockSettings(Node& node) {
  const int64_t block = node.Int("blocksize");
  Require(node.Input().rank() == 4, "it takes images of rank 4");
  Require(block > 0 && block <= std::numeric_limits<int32_t>::max(),
          "a block cannot have the size ", block);
  return {block, node.Choice("mode", {"DCR", "CRD"}) == "CRD"};
}

const Translated kDepthToSpace("DepthToSpace", [](Node& node) {
  const auto [block, channels_outside] = BlockSettings(node);
  const Sizes in = SizesOf(node.Input());
  const Size channels = in[1].Over(block * block);
  const Value blocks =
      channels_outside
          ? Transpose(Reshape(node.Input(), {in[0], channels, block, block, in[2], in[3]}),
                      {0, 1, 4, 2, 5, 3})
          : Transpose(Reshape(node.Input(), {in[0], block, block, channels, in[2], in[3]}),
                      {0, 3, 4, 1, 5, 2});
  return Reshape(blocks, {in[0], channels, in[2].Times(block), in[3].Times(block)});
});

const Translated kSpaceToDepth("SpaceToDepth", [](Node& node) {
  const auto [block, channels_outside] = BlockSettings(node);
  const Sizes in = SizesOf(node.Input());
  const Size rows = in[2].Over(block);
  const Size columns = in[3].Over(block);
  const Value blocks =
      Transpose(Reshape(node.Input(), {in[0], in[1], rows, block, columns, block}),
                channels_outside ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
  return Reshape(blocks, {in[0], in[1].Times(block * block), rows, columns});
});

}  // namespace
}  // namespace oarlock::onnx::importing
