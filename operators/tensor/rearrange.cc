// Repeating, reversing and rotating elements, and the parts of a matrix.
#include "operators/tensor/rearrange.h"

#include <algorithm>
#include <numeric>

#include "framework/program/inference.h"
#include "framework/registry.h"
#include "operators/ops.h"
#include "operators/tensor/index.h"

namespace oarlock {

Sizes SizesWith(Value x, int axis, const Size& size) {
  Sizes sizes;
  for (int other = 0; other < x.rank(); ++other) {
    sizes.push_back(other == axis ? size : SizeOf(x, other));
  }
  return sizes;
}

Value PositionsAlong(Value x, int axis) {
  Sizes shape(x.rank() - axis, 1);
  shape[0] = SizeOf(x, axis);
  return Reshape(Iota(x, shape[0]), shape);
}

Value Diagonals(Value x) {
  Require(x.rank() >= 2, "it takes matrices");
  const Value columns = PositionsAlong(x, x.rank() - 1);
  return columns - PositionsAlong(x, x.rank() - 2);
}

Value Flattened(Value x) { return x.rank() == 1 ? x : Reshape(x, {Product(SizesOf(x))}); }

Value WithAxisMoved(Value x, int from, int to) {
  if (from == to) return x;
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Value ReversedAlong(Value x, int axis) { return Slice(x, axis, kEnd, -kEnd, -1); }

namespace {

// Sees `x` as a table whose rows are what follows `axis`, and numbers the rows at `indices`.
struct RowsAlong {
  RowsAlong(Value x, int axis, Value indices) {
    const Size outer = Product(SizesOf(x, 0, axis));
    const Size length = SizeOf(x, axis);
    Sizes column(indices.rank() + 1, 1);
    column[0] = outer;
    rows = Reshape(Iota(x, outer), column) * length.In(x.builder()) +
           Clip(indices, 0, length.Minus(1).In(x.builder()));
    table = Reshape(x, {outer.Times(length), Product(SizesOf(x, axis + 1, x.rank()))});
  }

  Value table;
  Value rows;
};

}  // namespace

Value Take(Value x, int axis, Value indices) {
  const RowsAlong along(x, axis, indices);
  Sizes shape = SizesOf(x, 0, axis);
  for (const Sizes& sizes : {SizesOf(indices), SizesOf(x, axis + 1, x.rank())})
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  return Reshape(Call("gather", {along.table, along.rows}), shape);
}

Value AddAlong(Value x, int axis, Value indices, Value part) {
  const RowsAlong along(x, axis, indices);
  Sizes shape = SizesOf(along.rows);
  shape.push_back(SizeOf(along.table, 1));
  return Reshape(Call("scatter_add", {along.table, along.rows, Reshape(part, shape)}), SizesOf(x));
}

Value Along(Value row, Value x, int axis) {
  Sizes shape = SizesOf(row);
  shape.resize(row.rank() + x.rank() - axis - 1, 1);
  return Reshape(row, shape);
}

namespace {

Value ReverseAxes(Value x, const Attrs& attrs) {
  const auto reversed = attrs.Axes("axes", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reversed[axis]) x = ReversedAlong(x, axis);
  }
  return x;
}

const Registered kFlip = Composite("flip", ReverseAxes).Attr("axes", Ints{}).Traits(kBounded);

Value Roll(Value x, Value shift, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", x.rank());
  const Value steps = Size(shift).In(x.builder());
  const Size first(Call("remainder", {-steps, SizeOf(x, axis).In(x.builder())}));
  const Value rolled = Concat({Slice(x, axis, first, kEnd), Slice(x, axis, 0, first)}, axis);
  return Call("reshape", {rolled, ShapeOf(x)});
}

const Registered kRoll = Composite("roll", Roll).Attr("axis", 0);

enum class Repeats : uint8_t { kWholeAxis, kEachElement };

// Broadcasts along a new axis beside `axis`, and merges the two.
Value Repeat(Value x, int axis, const Size& count, Repeats what) {
  if (count.is_known() && count.number() == 1) return x;
  Require(!count.is_known() || count.number() >= 0, "a repeat count cannot be ", count.number());
  const int added = what == Repeats::kWholeAxis ? axis : axis + 1;
  const Value single = Unsqueeze(x, {added});
  const Value copies = BroadcastTo(single, SizesWith(single, added, count));
  return Reshape(copies, SizesWith(x, axis, SizeOf(x, axis).Times(count)));
}

// The counts belong to the last axes. If there are more counts than axes, `x` gains first axes.
Value Tile(Value x, Value counts, const Attrs&) {
  const auto length = static_cast<int>(KnownElements(counts).size());
  while (x.rank() < length) x = Unsqueeze(x, {0});
  for (int i = length - 1; i >= 0; --i) {
    x = Repeat(x, x.rank() - length + i, Size(Slice(counts, 0, i, i + 1)), Repeats::kWholeAxis);
  }
  return x;
}

const Registered kTile = Composite("tile", Tile).SizeInput(1).Traits(kBounded);

// Repeats each position along the axis, with one count for all positions or a count for each. In
// the second case, each output position reads the input position whose index is the number of runs
// of repeats that have ended by then.
Value RepeatElements(Value x, Value counts, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", x.rank());
  if (counts.rank() == 0) return Repeat(x, axis, Size(counts), Repeats::kEachElement);
  RequireType(IsInteger(counts.dtype()), "the counts must be integers");
  Require(Compatible(counts.shape(), Shape{x.shape()[axis]}),
          "it takes a count for each position of axis ", axis);
  counts = Cast(counts, DType::kInt64);
  const Value zeros = Full(counts, {Size(Sum(Maximum(counts, 0)))}, 0);
  const Value ends =
      Call("cumsum", {CheckedIndices(counts, counts >= 0, "a repeat count is negative")});
  const Value ended = Call("scatter_add", {zeros, ends, Call("ones_like", {ends})});
  return Call("index", {x, Call("cumsum", {ended})}, {{"axis", axis}});
}

const Registered kRepeatInterleave = Composite("repeat_interleave", RepeatElements).Attr("axis", 0);

// Zeros on one side of a diagonal, in each matrix of the last two axes.
template <bool kUpper>
Value Triangle(Value x, const Attrs& attrs) {
  const Value diagonals = Diagonals(x);
  const int64_t edge = attrs.Int("diagonal");
  return Where(kUpper ? diagonals >= edge : diagonals <= edge, x, 0);
}

const Registered kTril =
    Composite("tril", Triangle<false>).Attr("diagonal", 0).Traits(kBounded).Masks();
const Registered kTriu =
    Composite("triu", Triangle<true>).Attr("diagonal", 0).Traits(kBounded).Masks();

// Takes a diagonal of two axes. The result drops those axes and has the diagonal as its last axis.
Value Diagonal(Value x, const Attrs& attrs) {
  const int first = attrs.Axis("axis1", x.rank());
  const int second = attrs.Axis("axis2", x.rank());
  Require(first != second, "the two axes must differ");
  const int64_t offset = std::max(attrs.Int("offset"), -kEnd);
  const Value rows = Slice(Iota(x, SizeOf(x, first)), 0, std::max<int64_t>(-offset, 0), kEnd);
  const Value columns = Slice(Iota(x, SizeOf(x, second)), 0, std::max<int64_t>(offset, 0), kEnd);
  const int last = x.rank() - 1;
  x = WithAxisMoved(WithAxisMoved(x, first, last), second > first ? second - 1 : second, last);
  return Call("index",
              {x, Slice(rows, 0, 0, SizeOf(columns, 0)), Slice(columns, 0, 0, SizeOf(rows, 0))},
              {{"axis", last - 1}});
}

const Registered kDiagonal =
    Composite("diagonal", Diagonal).Attr("offset", 0).Attr("axis1", 0).Attr("axis2", 1);

}  // namespace
}  // namespace oarlock
