// Reading and writing by index.
#include "operators/interchange/onnx/export/rules.h"
#include "operators/interchange/shapes.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

Value IsInside(Value indices, Value size) { return (indices >= 0) & (indices < size); }

// With axes of size 1 added at the end, up to this rank.
Value WithRank(Value x, int rank) {
  Ints axes;
  for (int axis = x.rank(); axis < rank; ++axis) axes.push_back(axis);
  return Unsqueeze(x, axes);
}

Value CheckedIndex(const Site& op) {
  const Value indices = op.in[0];
  Value bad = Call("logical_not",
                   {IsInside(indices, op.attrs.Bool("inclusive") ? op.in[1] + 1 : op.in[1])});
  for (const int64_t allowed : op.attrs.Get<Ints>("allow")) bad = bad & NotEqual(indices, allowed);
  const std::string& reason = op.attrs.String("reason");
  return WithAssertion(indices, bad,
                       reason.empty() ? op.attrs.String("what") + " out of range" : reason);
}

// An index that is out of range gives zeros.
Value GatheredRows(const Site& op) {
  if (op.in[0].shape()[0] == 0)
    return Full(op.in[0], ConcatSizes(SizesOf(op.in[1]), SizesOf(op.in[0], 1, op.in[0].rank())), 0);
  const Value inside = IsInside(op.in[1], SizeOf(op.in[0], 0).In(op.writer));
  const Value rows = op.Write("Gather", {op.in[0], Where(inside, op.in[1], 0)});
  return Where(WithRank(inside, rows.rank()), rows, 0);
}

// An index that is out of range writes to a spare row. ScatterElements goes through the indices in
// order, where ONNX Runtime's ScatterND races on equal ones.
Value ScatteredRows(const Site& op, const char* reduction) {
  const Value table = Widened(op.in[0]);
  const Size size = SizeOf(table, 0);
  const Value spare = size.In(op.writer);
  const Value indices = Flattened(Where(IsInside(op.in[1], spare), op.in[1], spare));
  const Sizes shape = SizesWith(table, 0, SizeOf(indices, 0));
  const Value longer = Concat({table, Full(table, SizesWith(table, 0, 1), 0)}, 0);
  const Value written =
      op.writer.Write({TensorType(longer.info())}, "ScatterElements",
                      {longer, BroadcastTo(WithRank(indices, table.rank()), shape),
                       Reshape(Widened(op.in[2]), shape)},
                      {{"reduction", reduction}});
  return Cast(Slice(written, 0, 0, -1), op.output().dtype);
}

Value Scattered(const Site& op) {
  const std::string& combine = op.attrs.String("combine");
  return ScatteredRows(op, combine == "assign"     ? "none"
                           : combine == "multiply" ? "mul"
                           : combine == "maximum"  ? "max"
                                                   : "min");
}

Value WriteGather(const Site& op, const char* type, Value x, Value indices, int64_t axis) {
  const Node node = {.type = type, .attrs = {{"axis", axis}}, .message = "index out of range"};
  return op.writer.WriteNode(op.outputs, node, {x, Cast(indices, DType::kInt64)}).front();
}

// Gather counts a negative index from the end, so it is given one past the end instead.
Value Embedded(const Site& op) {
  if (!op.attrs.Get<Ints>("padding").empty()) return {};
  const Value ids = Cast(op.in[0], DType::kInt64);
  return WriteGather(op, "Gather", op.in[1], Where(ids < 0, SizeOf(op.in[1], 0).In(op.writer), ids),
                     0);
}

Value Indexed(const Site& op) {
  if (op.in.size() > 2 || op.in[1].dtype() == DType::kBool) return {};
  return WriteGather(op, "Gather", op.in[0], op.in[1], op.attrs.Int("axis"));
}

Value TakenAlongAxis(const Site& op) {
  const int axis = op.attrs.Axis("axis", op.in[0].rank());
  const auto spread = [&](Value x, Value other) {
    if (!op.attrs.Bool("broadcast")) return x;
    return Call("broadcast_with", {x, Vector(op.writer, SizesWith(other, axis, 1))});
  };
  return WriteGather(op, "GatherElements", spread(op.in[0], op.in[1]), spread(op.in[1], op.in[0]),
                     axis);
}

Value NonzeroIndices(const Site& op) {
  const Value x = op.in[0];
  const Value columns = op.writer.Write({{DType::kInt64, {x.rank(), kUnknownSize}}}, "NonZero",
                                        {Cast(x, DType::kBool)});
  return Transpose(columns, {1, 0});
}

// The lowering's binary search needs the length of a row. Without it, every pair is compared.
Value InsertionIndices(const Site& op) {
  if (op.in[0].shape().back() != kUnknownSize) return op.def.lowering(op.in, op.attrs).front();
  const auto precedes = [](Value a, Value b) {
    return Call("logical_or", {a < b, Equal(a, a) & NotEqual(b, b)});
  };
  const Value sorted = op.in[0].rank() == 1 ? op.in[0] : Unsqueeze(op.in[0], {-2});
  const Value values = Unsqueeze(op.in[1], {-1});
  return Sum(op.attrs.Bool("right") ? Call("logical_not", {precedes(values, sorted)})
                                    : precedes(sorted, values),
             {-1});
}

}  // namespace

Rules IndexRules() {
  return {
      {"check_index", CheckedIndex},
      {"gather", GatheredRows},
      {"scatter", Scattered},
      {"scatter_add", [](const Site& op) { return ScatteredRows(op, "add"); }},
      {"embedding", Embedded},
      {"index", Indexed},
      {"take_along_axis", TakenAlongAxis},
      {"nonzero", NonzeroIndices},
      {"find_true", AsLowered},
      {"take_in_rows", AsLowered},
      {"put_in_rows", AsLowered},
      {"searchsorted", InsertionIndices},
  };
}

}  // namespace oarlock::onnx
