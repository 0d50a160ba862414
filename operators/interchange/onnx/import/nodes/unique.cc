// The distinct elements of a tensor, or its distinct slices along an axis.
#include "operators/control_flow/flow.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

Value RowsAt(Value table, Value rows) { return Call("gather", {table, rows}); }
Value OrderOf(Value keys) { return Call("argsort", {keys, ShapeOf(keys)}); }
Value Inverse(Value order) { return Call("scatter", {order, order, PositionsAlong(order, 0)}); }

// Sorts by each column in turn, the most significant last. Equal rows keep their order.
Value OrderOfRows(Value rows) {
  if (rows.shape()[1] == 1) return OrderOf(Squeeze(rows, {1}));
  const Value columns = Transpose(rows, {1, 0});
  const auto by_next_column = [&](const Values& states) -> Values {
    const Value keys = RowsAt(RowsAt(columns, states[0] - 1), states[1]);
    return {states[0] - 1, RowsAt(states[1], OrderOf(keys))};
  };
  return While([](const Values& states) { return states[0] > 0; }, by_next_column,
               {SizeOf(rows, 1).In(rows.builder()), Iota(rows, SizeOf(rows, 0))})[1];
}

// As in NumPy, all NaNs are one element.
const Translated kUnique("Unique", [](Node& node) -> Values {
  const Value x = node.Has("axis") ? node.Input() : Flattened(node.Input());
  const int axis = node.Axis(0, x.rank());
  const Value keys = x.dtype() == DType::kBool ? Cast(x, DType::kUInt8) : x;
  const Value rows = AsMatrix(WithAxisMoved(keys, axis, 0), 1);
  const Value order = OrderOfRows(rows);
  const Value positions = PositionsAlong(order, 0);
  const Value sorted = RowsAt(rows, order);
  const Value before = RowsAt(sorted, positions - 1);
  const Value differs =
      NotEqual(sorted, before) & Call("logical_or", {Equal(sorted, sorted), Equal(before, before)});
  const Value is_start = Call("logical_or", {Sum(differs, {1}) > 0, Equal(positions, 0)});
  const Value starts = Squeeze(Call("nonzero", {is_start}), {1});

  Value firsts = RowsAt(order, starts);
  Value classes = RowsAt(Call("cumsum", {is_start}) - 1, Inverse(order));
  if (!node.Bool("sorted", true)) {
    const Value by_appearance = OrderOf(firsts);
    firsts = RowsAt(firsts, by_appearance);
    classes = RowsAt(Inverse(by_appearance), classes);
  }
  const Value counts =
      Call("scatter_add", {ZerosLike(firsts), classes, Call("ones_like", {classes})});
  return {Call("index", {x, firsts}, {{"axis", axis}}), firsts, classes, counts};
});

}  // namespace
}  // namespace oarlock::onnx::importing
