// Ops that rearrange a tensor, or concatenate several.
#include "operators/interchange/shapes.h"

#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

const Translated kIdentity("Identity", [](Node& node) {
  return node.AnyInput(0) ? node.AnyInput(0) : node.Input();
});

// In [0, 0, -1], the last size can be known though the first two are not.
void ResolveLastSize(Value x, const Tensor& asked, int copied, Sizes& shape) {
  const int last = static_cast<int>(shape.size()) - 1;
  if (!asked || last < 0 || last > copied) return;
  Ints pattern(last, 0);
  pattern.push_back(-1);
  if (IntsOf(asked) == pattern) shape[last] = x.shape().Count(last, x.rank());
}

// A 0 stands for the input's size, unless `allowzero` is set.
const Translated kReshape("Reshape", [](Node& node) {
  const Value x = node.Input();
  const Value sizes = node.Has("shape") ? node.InputOrAttribute(1, "shape") : node.Input(1);
  Sizes shape = ElementsOf(WithStaticLength(node, sizes));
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
  ResolveLastSize(x, sizes.info().known, copied, shape);
  const Value y = Reshape(x, shape);
  if (!x.info().IsConstant() || !y.shape().IsKnown()) return y;
  // Quantised weights that are read in two shapes, as a tied embedding is, are held once.
  return node.program().Constant(Tensor::Share(y.info(), x.info().known.storage()));
});

const Translated kFlatten("Flatten", [](Node& node) {
  const Value x = node.Input();
  return AsMatrix(x, node.Int("axis", 1) == x.rank() ? x.rank() : node.Axis(1, x.rank()));
});

// Ranks are fixed. So unless the file declares a lower rank, only the sizes that are known to be 1
// go, and a run fails if another one turns out to be 1 too.
Value WithoutOnes(Node& node, Value x) {
  Shape kept = x.shape();
  kept.EraseIf([](int64_t size) { return size == 1; });
  if (kept.IsKnown()) return Reshape(x, SizesOf(kept));
  const int rank = std::min(node.Declared().value_or(kept).rank(), kept.rank());
  const Value is_one = Equal(ShapeOf(x), 1);
  Sizes shape;
  Value ones = node.Integer(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1) shape.push_back(SizeOf(x, axis));
    ones = ones + Cast(Equal(SizeOf(x, axis).In(node.program()), 1), DType::kInt64);
  }
  if (rank < kept.rank()) shape = ElementsOf(SizesWithout(x, is_one, x.rank() - rank));
  // With no size left, the reshape itself fails unless all were 1.
  const auto open = std::ranges::find(shape, false, &Size::is_known);
  if (open != shape.end()) {
    const std::string reason = Str("the axes of size 1 must leave the rank ", rank,
                                   ", since ranks are fixed; name the axes to squeeze");
    *open = CheckedSize(*open, Equal(ones, x.rank() - rank), reason.c_str());
  }
  return Reshape(x, shape);
}

const Translated kSqueeze("Squeeze", [](Node& node) {
  const Value x = node.Input();
  const Value given = node.InputOrAttribute(1, "axes");
  if (!given || given.shape().Count() == 0) return WithoutOnes(node, x);
  if (const Tensor known = node.Known(given)) return Squeeze(x, IntsOf(known));
  const Value axes = WithStaticLength(node, given, x.rank(), -1);
  const Value dropped = AxesMask(node, axes, x.rank());
  return Call("reshape", {x, SizesWithout(x, dropped, std::ssize(ElementsOf(axes)))});
});

const Translated kUnsqueeze("Unsqueeze", [](Node& node) {
  const Value x = node.Input();
  const Value axes = WithStaticLength(
      node, node.Has("axes") ? node.InputOrAttribute(1, "axes") : node.Input(1), x.rank());
  if (const Tensor known = node.Known(axes)) return Unsqueeze(x, IntsOf(known));
  const Value added = AxesMask(node, axes, x.rank() + static_cast<int>(ElementsOf(axes).size()));
  const Value sources = Call("cumsum", {Call("logical_not", {added})}) - 1;
  return Call("reshape", {x, Where(added, 1, Call("gather", {ShapeOf(x), sources}))});
});

const Translated kTranspose("Transpose", [](Node& node) {
  const Ints axes = AxisRange(0, node.Input().rank());
  return Transpose(node.Input(), node.List("perm", {axes.rbegin(), axes.rend()}));
});

// A shape of unknown length is filled up with ones to the rank of the output.
const Translated kExpand("Expand", [](Node& node) {
  Value shape = node.Input(1);
  if (const std::optional<Shape> declared = node.Declared(); declared && !shape.shape().IsKnown())
    shape = Concat({Full(shape, {Size(declared->rank()).Minus(SizeOf(shape, 0))}, 1), shape}, 0);
  const Sizes sizes = ElementsOf(WithStaticLength(node, shape));
  return Call("broadcast_with", {node.Input(), Vector(node.program(), sizes)});
});

const Translated kTile("Tile", [](Node& node) {
  const Value x = node.Input();
  const Value given = node.Input(1);
  const Sizes counts = ElementsOf(given.shape().IsKnown() ? given : WithLength(given, x.rank()));
  return Call("tile", {x, Vector(node.program(), counts)});
});

const Translated kConcat("Concat", [](Node& node) {
  return Concat(node.InputsFrom(0), node.opset() < 4 ? node.Int("axis", 1) : node.Int("axis"));
});

// Returns the size of a block, and whether the channels are the outer part of the depth.
std::pair<int64_t, bool> BlockAttributes(Node& node) {
  const int64_t block = node.Int("blocksize");
  Require(node.Input().rank() == 4, "it takes images of rank 4");
  Require(block > 0 && block <= std::numeric_limits<int32_t>::max(),
          "a block cannot have the size ", block);
  return {block, node.Choice("mode", {"DCR", "CRD"}) == "CRD"};
}

const Translated kDepthToSpace("DepthToSpace", [](Node& node) {
  const auto [block, channels_outside] = BlockAttributes(node);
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
  const auto [block, channels_outside] = BlockAttributes(node);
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
