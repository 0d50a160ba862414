// Sorting, searching and counting.
#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::paddle {
namespace {

Value TopElements(Arguments& op, const Size& count, int64_t axis, bool largest) {
  const Values best = CallMany("topk", {op.Input(), count.In(op.program())},
                               {{"axis", axis}, {"largest", largest}});
  op.Set("Indices", {best[1]});
  return best[0];
}

const Translated kTopK("top_k top_k_v2 topk", "X K", "Out Indices", [](Arguments& op) {
  return TopElements(op, Size(op.Number("K k", DType::kInt64, 1)), op.Int("axis", -1),
                     op.Bool("largest", true));
});

const Translated kArgSort("argsort", "X", "Out Indices", [](Arguments& op) {
  const int axis = op.Axis("axis", op.Input().rank(), -1);
  return TopElements(op, SizeOf(op.Input(), axis), axis, op.Bool("descending"));
});

// The values and their positions, in rising order along the last axis.
Values SortedRows(Value x) {
  return CallMany("topk", {x, SizeOf(x, x.rank() - 1).In(x.builder())}, {{"largest", false}});
}

// Sets the indices, and returns the values there. `positions` has its axis of size 1 last.
Value Picked(Arguments& op, int axis, Value positions) {
  positions = WithAxisMoved(positions, positions.rank() - 1, axis);
  const auto shaped = [&](Value y) { return op.Bool("keepdim") ? y : Squeeze(y, {axis}); };
  op.Set("Indices", {shaped(positions)});
  return shaped(Call("take_along_axis", {op.Input(), positions}, {{"axis", axis}}));
}

const Translated kKthValue("kthvalue", "X", "Out Indices", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), -1);
  const Value ranks = Vector(op.program(), {Size(op.Int("k", 1)).Minus(1), 1});
  return Picked(op, axis, Call("arg_select", {WithAxisMoved(x, axis, x.rank() - 1), ranks}));
});

// NaNs sort last. "nanmedian" leaves them out, and "median" gives NaN for a row that has any.
const Translated kMedian("median nanmedian", "X", "Out MedianIndex", [](Arguments& op) {
  const Value x = op.Input();
  Ints axes = op.IntList("axis");
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, x.rank());
  Ints kept;
  Ints reduced;
  Sizes shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = axes.empty() || std::ranges::count(axes, axis) > 0;
    (is_reduced ? reduced : kept).push_back(axis);
    if (!is_reduced || op.Bool("keepdim")) shape.push_back(is_reduced ? Size(1) : SizeOf(x, axis));
  }
  const int last = static_cast<int>(kept.size());
  kept.insert(kept.end(), reduced.begin(), reduced.end());
  const Value rows = MergeAxes(Transpose(x, kept), last, x.rank());
  const Value width = SizeOf(rows, last).In(op.program());
  const Values sorted = SortedRows(rows);
  Value count = Sum(Equal(rows, rows), {last}, kKeepDims);
  if (op.type() == "median") count = Where(count < width, 2 * width - 1, count);
  const auto middle = [&](Value from, int64_t side) {
    const Value rank = Clip(FloorDivide(count - 1 + side, 2), 0, width - 1);
    return Reshape(Call("take_along_axis", {from, rank}, {{"axis", last}}), shape);
  };
  if (op.Text("mode") == "min") {
    op.Set("MedianIndex", {middle(sorted[1], 0)});
    return middle(sorted[0], 0);
  }
  const Value values = IsFloat(x.dtype()) ? sorted[0] : Cast(sorted[0], DType::kFloat32);
  return middle(values, 0) / 2 + middle(values, 1) / 2;
});

const Translated kSearchSorted("searchsorted", "SortedSequence Values", "Out", [](Arguments& op) {
  const Value places = Call("searchsorted", {op.Input("SortedSequence"), op.Input("Values")},
                            {{"right", op.Bool("right")}});
  return Cast(places, op.Bool("out_int32") ? DType::kInt32 : DType::kInt64);
});

const Translated kBincount("bincount", "X Weights minlength", "Out", [](Arguments& op) {
  const Value x = Cast(op.Input(), DType::kInt64);
  const Value least = Reshape(op.Number("minlength", DType::kInt64, 0), {1});
  const Value bins = Max(Concat({x + 1, least}, 0));
  const Value terms = op.Has("Weights") ? op.Input("Weights") : Call("ones_like", {x});
  return Call("scatter_add", {Full(terms, {Size(bins)}, 0), Call("check_index", {x, bins}), terms});
});

// Values from "min" to "max" count, or all if both are 0. The last bin includes its upper edge.
const Translated kHistogram("histogram", "X Weight", "Out", [](Arguments& op) {
  const Value x =
      Flattened(IsFloat(op.Input().dtype()) ? op.Input() : Cast(op.Input(), DType::kFloat64));
  const int64_t bins = op.Int("bins", 100);
  const bool all = op.Float("min", 0) == 0 && op.Float("max", 0) == 0;
  Value low = all ? Min(x) : op.Number("min", x.dtype(), 0);
  Value high = all ? Max(x) : op.Number("max", x.dtype(), 0);
  const Value margin = Cast(Equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  const Value inside = (x >= low) & (x <= high);
  const Value places = Cast(Where(inside, (x - low) * bins / (high - low), 0), DType::kInt64);
  const Value terms = op.Has("Weight")
                          ? Where(inside, Flattened(Cast(op.Input("Weight"), DType::kFloat32)), 0)
                          : Cast(inside, DType::kInt64);
  const Value totals =
      Call("scatter_add",
           {Full(terms, {bins}, 0), Minimum(places, Size(bins).Minus(1).In(op.program())), terms});
  if (!op.Bool("density")) return totals;
  const Value shares = Cast(totals, DType::kFloat32);
  return shares / (Sum(shares) * Cast((high - low) / bins, DType::kFloat32));
});

// The least of the commonest values, and its last position.
const Translated kMode("mode", "X", "Out Indices", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), -1);
  const int last = x.rank() - 1;
  const Values sorted = SortedRows(WithAxisMoved(x, axis, last));
  const Value ends = Call("searchsorted", {sorted[0], sorted[0]}, {{"right", true}});
  const Value commonest =
      ArgMax(ends - Call("searchsorted", {sorted[0], sorted[0]}), last, kKeepDims);
  const auto at = [&](Value from, Value places) {
    return Call("take_along_axis", {from, places}, {{"axis", last}});
  };
  return Picked(op, axis, at(sorted[1], at(ends, commonest) - 1));
});

int64_t DeclaredSliceSize(const Arguments& op, int axis) {
  Shape shape = op.DeclaredInput("X").value_or(op.Input().shape());
  if (axis >= shape.rank()) return kUnknownSize;
  shape[axis] = 1;
  return shape.Count();
}

// Finds the runs of equal slices along the axis, after sorting them if the op is "unique".
Value Distinct(Arguments& op) {
  const Value x = op.Has("axis") ? op.Input() : Flattened(op.Input());
  const int axis = op.Axis("axis", x.rank(), 0);
  const Value rows = AsMatrix(WithAxisMoved(x, axis, 0), 1);
  const Value positions = Iota(rows, SizeOf(rows, 0));
  Value order = positions;
  if (op.type() == "unique") {
    constexpr int64_t kMostColumns = 1024;  // Each takes a sort.
    const int64_t columns = op.Has("axis") ? DeclaredSliceSize(op, axis) : 1;
    if (columns == kUnknownSize || columns > kMostColumns)
      Fail(ErrorKind::kUnsupported, "its slices must have a known size of at most ", kMostColumns);
    const Value keys = Reshape(rows, {SizeOf(rows, 0), columns});
    for (int64_t column = columns - 1; column >= 0; --column) {
      const Value key = Call("select", {keys}, {{"axis", 1}, {"index", column}});
      order = Take(order, 0, SortedRows(Take(key, 0, order))[1]);
    }
  }
  const Value differs =
      NotEqual(Take(rows, 0, order), Take(rows, 0, Take(order, 0, positions - 1)));
  const Value is_start = Sum(differs, {1}) + Cast(Equal(positions, 0), DType::kInt64) > 0;
  const Value firsts = Call("index", {order, is_start});
  const Value run = Call("cumsum", {Cast(is_start, DType::kInt64)}) - 1;
  const DType dtype = op.Type("dtype", DType::kInt64);
  op.Set("Indices", {Cast(firsts, dtype)});
  op.Set("Index", {Cast(Call("scatter", {order, order, run}), dtype)});
  op.Set("Counts",
         {Cast(Call("scatter_add", {ZerosLike(firsts), run, Call("ones_like", {run})}), dtype)});
  return Take(x, axis, firsts);
}

const Translated kUnique("unique", "X", "Out Indices Index Counts", Distinct);
const Translated kUniqueConsecutive("unique_consecutive", "X", "Out Index Counts", Distinct);

}  // namespace
}  // namespace oarlock::paddle
