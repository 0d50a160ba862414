// Views that keep every element: reshaping, transposing and broadcasting.
#include <algorithm>

#include "framework/program/inference.h"
#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

ValueInfo ReshapeType(Inputs in, const Attrs&) {
  const Shape asked = KnownElements(in[1]);
  const int64_t count = in[0].shape().Count();
  const auto free_sizes = std::count(asked.begin(), asked.end(), -1);
  Require(free_sizes <= 1, "only one size may be -1");
  Shape shape = asked;
  for (int64_t& size : shape) {
    Require(size >= -1 || size == kUnknownElement, "a size cannot be ", size);
    size = size == -1 ? 1 : std::max(size, kUnknownSize);
  }
  const int64_t fixed = shape.Count();
  const bool known = count != kUnknownSize && shape.IsKnown();
  if (free_sizes == 0) {
    Require(!known || fixed == count, "its ", count, " elements do not make the shape ", asked);
  } else {
    Require(!known || (fixed > 0 && count % fixed == 0), "its ", count,
            " elements do not make the shape ", asked);
    shape[std::find(asked.begin(), asked.end(), -1) - asked.begin()] =
        known ? count / fixed : kUnknownSize;
  }
  return {{in[0].dtype(), shape}};
}

Value ReshapeBack(const Forward& op, Value dy) {
  return Call("reshape", {dy, ShapeOf(op.input())});
}

const Registered kReshape =
    Primitive("reshape", ReshapeType)
        .Arity(2)
        .SizeInput(1)
        .View([](const Layout& x, Inputs, const Attrs&, const Shape& shape) {
          return x.Reshape(shape);
        })
        .Batch(0, [](Inputs in, const Attrs&, const auto&,
                     const Shape& output) { return Reshape(in[0], SizesOf(output)); })
        .Gradient(ReshapeBack);

// Drops the given axes, which must have size 1.
Value DropAxes(Value x, const Attrs& attrs) {
  const auto dropped = attrs.Axes("axes", x.rank());
  Sizes shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require(!dropped[axis] || Compatible(x.shape()[axis], 1), "axis ", axis,
            " does not have size 1");
    if (!dropped[axis]) shape.push_back(SizeOf(x, axis));
  }
  return Reshape(x, shape);
}

// Inserts axes of size 1. "axes" are their positions in the result.
Value AddAxes(Value x, const Attrs& attrs) {
  Sizes shape;
  int next = 0;
  for (const bool added :
       attrs.Axes("axes", x.rank() + static_cast<int>(attrs.Get<Ints>("axes").size()))) {
    shape.push_back(added ? 1 : SizeOf(x, next++));
  }
  return Reshape(x, shape);
}

const Registered kSqueeze =
    Composite("squeeze", DropAxes).Attr("axes", Ints{}).Gradient(ReshapeBack).Traits(kBounded);
const Registered kUnsqueeze =
    Composite("unsqueeze", AddAxes).Attr("axes", Ints{}).Gradient(ReshapeBack).Traits(kBounded);

Ints Permute(const Ints& items, const Attrs& attrs) {
  Ints permuted;
  for (const int64_t axis : attrs.Get<Ints>("perm")) {
    permuted.push_back(items[NormalizeAxis(axis, static_cast<int>(items.size()))]);
  }
  return permuted;
}

ValueInfo TransposeType(Inputs in, const Attrs& attrs) {
  const auto named = attrs.Axes("perm", in[0].rank());
  Require(std::count(named.begin(), named.end(), false) == 0,
          "the permutation must name every axis");
  return {{in[0].dtype(), Permute(in[0].shape(), attrs)}};
}

Value TransposeBack(const Forward& op, Value dy) {
  Ints inverse(dy.rank());
  for (int axis = 0; axis < dy.rank(); ++axis) {
    inverse[NormalizeAxis(op.attrs().Get<Ints>("perm")[axis], dy.rank())] = axis;
  }
  return Transpose(dy, inverse);
}

Value TransposeAllSteps(Inputs in, const Attrs& attrs, const std::vector<bool>&,
                        const Shape& output) {
  Ints permutation = {0};
  for (const int64_t axis : attrs.Get<Ints>("perm"))
    permutation.push_back(NormalizeAxis(axis, output.rank() - 1) + 1);
  return Transpose(in[0], permutation);
}

const Registered kTranspose =
    Primitive("transpose", TransposeType)
        .Attr("perm", Ints{})
        .View([](const Layout& x, Inputs, const Attrs& attrs, const Shape& shape) {
          return Layout{shape, Permute(x.strides, attrs), x.offset};
        })
        .Batch(0, TransposeAllSteps)
        .Gradient(TransposeBack);

ValueInfo BroadcastToType(Inputs in, const Attrs&) {
  const Shape shape = ShapeFrom(in[1]);
  const Shape both = Broadcast(in[0].shape(), shape);
  Require(Compatible(both, shape), "it does not broadcast to ", shape);
  return {{in[0].dtype(), shape}};
}

Value SumBack(const Forward& op, Value dy) { return SumLike(dy, op.input()); }

const Registered kBroadcastTo =
    Primitive("broadcast_to", BroadcastToType)
        .Arity(2)
        .SizeInput(1)
        .View([](const Layout& x, Inputs, const Attrs&, const Shape& shape) {
          return x.BroadcastTo(shape);
        })
        .Batch(0,
               [](Inputs in, const Attrs&, const auto&, const Shape& output) {
                 return BroadcastTo(WithStepRank(in[0], output.rank()), SizesOf(output));
               })
        .Gradient(SumBack);

// As broadcast_to, but a size of -1 keeps the size that `x` has there.
Value Expand(Value x, Value sizes, const Attrs&) {
  const int rank = static_cast<int>(KnownElements(sizes).size());
  Sizes shape;
  for (int axis = 0; axis < rank; ++axis) {
    Size& size = shape.emplace_back(Slice(sizes, 0, axis, axis + 1));
    const int own = axis - rank + x.rank();
    if (own < 0 || (size.is_known() && size.number() != -1)) continue;
    const Value asked = size.In(x.builder());
    size = Size(Where(Equal(asked, -1), SizeOf(x, own).In(x.builder()), asked));
  }
  return BroadcastTo(x, shape);
}

const Registered kExpand =
    Composite("expand", Expand).SizeInput(1).Gradient(SumBack).Traits(kBounded);

Value ExpandAs(Value x, Value like, const Attrs&) {
  return Call("broadcast_to", {x, ShapeOf(like)});
}

const Registered kExpandAs = Composite("expand_as", ExpandAs).Gradient(SumBack).Traits(kBounded);

// Broadcasts both ways, as an elementwise op with a value of the given shape would.
ValueInfo BroadcastWithType(Inputs in, const Attrs&) {
  return {{in[0].dtype(), Broadcast(in[0].shape(), ShapeFrom(in[1]))}};
}

Value BroadcastWith(Value x, Value sizes, const Attrs&) {
  return BroadcastTo(x, SizesOf(Broadcast(x.shape(), ShapeFrom(sizes))));
}

const Registered kBroadcastWith = Composite("broadcast_with", BroadcastWith)
                                      .SizeInput(1)
                                      .Infer(BroadcastWithType)
                                      .Gradient(SumBack)
                                      .Traits(kBounded);

}  // namespace
}  // namespace oarlock
