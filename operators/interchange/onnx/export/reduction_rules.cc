// What works along axes: reductions, running sums, sorting and matrix products.
#include <numeric>

#include "operators/interchange/onnx/export/loop.h"
#include "operators/interchange/onnx/export/rules.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

// ONNX Runtime's ReduceSum takes integers through float64, and saturates. Its CumSum is exact, and
// wraps around. The zero in front is the sum of an empty axis.
Value IntegerSum(Value x, const Ints& axes, bool keep) {
  for (const int64_t each : axes) {
    const auto axis = static_cast<int>(each);
    const Sizes kept = SizesWith(x, axis, 1);
    const Value running = Call("scan", {Concat({Full(x, kept, 0), x}, axis)}, {{"axis", axis}});
    x = Reshape(Slice(running, axis, -1, kEnd), kept);
  }
  return keep ? x : Squeeze(x, axes);
}

Value Reduced(const Site& op, const char* type, const Ints& axes, bool keep) {
  const DType dtype = op.output().dtype;
  if (type == std::string_view("ReduceSum") && !IsFloat(dtype) && ItemSize(op.in[0].dtype()) > 1)
    return IntegerSum(Cast(op.in[0], dtype), axes, keep);
  const Value x = Widened(Cast(op.in[0], dtype));
  return Cast(op.writer.Write({{x.dtype(), op.output().shape}}, type, {x, op.writer.List(axes)},
                              {{"keepdims", keep}}),
              dtype);
}

// For a primitive, which reduces a range of adjacent axes.
Rule OverAxisRange(const char* type) {
  return [type](const Site& op) {
    Ints axes(op.attrs.Int("end") - op.attrs.Int("begin"));
    std::iota(axes.begin(), axes.end(), op.attrs.Int("begin"));
    return Reduced(op, type, axes, true);
  };
}

// For a composite. ONNX does not say what the mean of nothing is, hence `needs_elements`.
Rule OverAxes(const char* type, bool needs_elements = false) {
  return [=](const Site& op) {
    const Value x = op.in[0];
    if (x.rank() == 0) return Value();
    const std::vector<bool> named = op.attrs.Axes("axes", x.rank());
    Ints axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!named[axis] && !op.attrs.Get<Ints>("axes").empty()) continue;
      if (needs_elements && x.shape()[axis] <= 0) return Value();
      axes.push_back(axis);
    }
    return Reduced(op, type, axes, op.attrs.Bool("keepdim"));
  };
}

// Of integers, ReduceProd saturates where the op wraps around.
Written ProductOfElements(const Site& op) {
  return IsFloat(op.output().dtype) ? OverAxes("ReduceProd")(op) : Value();
}

// Only a run can tell which axes were broadcast.
Value SummedTo(const Site& op) {
  if (op.in[1].info().IsConstant()) return op.def.lowering(op.in, op.attrs).front();
  const Value x = Widened(op.in[0]);
  const Value kept = Concat({op.writer.List(Ints(x.rank() - op.output().rank(), 1)), op.in[1]}, 0);
  const Value axes = Squeeze(Call("nonzero", {Equal(kept, 1)}), {1});
  const Value sums = op.writer.Write({{x.dtype(), Shape(x.rank(), kUnknownSize)}}, "ReduceSum",
                                     {x, axes}, {{"noop_with_empty_axes", 1}});
  return Cast(Call("reshape", {sums, op.in[1]}), op.output().dtype);
}

Value IndexOfMaximum(const Site& op) {
  const Value x = op.in[0];
  return op.Write("ArgMax", {Widened(x)}, {{"axis", op.attrs.Axis("axis", x.rank())}});
}

// TopK must return at least one element, and ONNX Runtime 1.20 crashes where it has no rows.
Value SortedOrder(const Site& op) {
  const Value x = Widened(op.in[0]);
  const Sizes shape = SizesWith(x, x.rank() - 1, Size(op.in[1]));
  const auto nothing = [&](const Values& = {}) { return Values{Full(op.in[1], shape, 0)}; };
  const auto sort = [&](const Values& = {}) {
    const Node node = {.type = "TopK", .attrs = {{"largest", op.attrs.Bool("descending")}}};
    return Values{op.writer.WriteNode({{{x.dtype(), op.output().shape}}, op.output()}, node,
                                      {x, op.in[1]})[1]};
  };
  if (op.output().shape.IsKnown()) return sort().front();  // An empty result is a constant by now.
  if (op.output().shape.back() == 0) return nothing().front();
  const Node choice = {.type = "If",
                       .subgraphs = {{"then_branch", &op.writer.WriteGraph({}, nothing)},
                                     {"else_branch", &op.writer.WriteGraph({}, sort)}}};
  return op.writer.WriteNode(op.outputs, choice, {Equal(Product(shape).In(op.writer), 0)}).front();
}

Value Scanned(const Site& op) {
  const int axis = op.attrs.Axis("axis", op.in[0].rank());
  const Value terms = Widened(op.in[0]);
  if (op.in.size() == 1) {
    return Cast(
        op.writer.Write({TensorType(terms.info())}, "CumSum", {terms, Size(axis).In(op.writer)}),
        op.output().dtype);
  }
  // The first factor takes no part, whatever it is.
  const Value factors = Where(Equal(PositionsAlong(terms, axis), 0), 0, Widened(op.in[1]));
  const Value rows = WithAxisMoved(terms, axis, 0);
  const StepLoop loop = {.steps = SizeOf(rows, 0),
                         .states = {Full(rows, SizesOf(rows, 1, rows.rank()), 0)},
                         .sequences = {rows, WithAxisMoved(factors, axis, 0)},
                         .has_unknown_sizes = !rows.shape().Sub(1, rows.rank()).IsKnown()};
  const Values outputs = WriteLoop(op.writer, loop, [](const Values& params) {
    return Values(2, params[2] * params[0] + params[1]);
  });
  return Cast(WithAxisMoved(outputs[1], 0, axis), op.output().dtype);
}

// One loop finds the best tag before each tag, and a second follows those back from the end. A step
// that a row does not have keeps its scores, and points from each tag to itself.
Values BestPaths(const Site& op) {
  const Value rows = WithAxisMoved(op.in[0], 1, 0);
  const Value steps = PositionsAlong(rows, 0);
  const Value within = steps < Unsqueeze(op.in[2], {1});
  StepLoop loop = {.steps = SizeOf(rows, 0),
                   .states = {Call("select", {rows})},
                   .sequences = {rows, within & (steps > 0)},
                   .has_unknown_sizes = !rows.shape().Sub(1, 3).IsKnown()};
  const Values forward = WriteLoop(op.writer, loop, [&](const Values& params) {
    const Value scores = Unsqueeze(params[0], {2}) + op.in[1];
    return Values{Where(params[2], Max(scores, {1}) + params[1], params[0]),
                  Where(params[2], ArgMax(scores, 1), PositionsAlong(params[0], 1))};
  });
  loop.states = {ArgMax(forward[0], 1, kKeepDims)};
  loop.sequences = {forward[1]};
  loop.reverse = true;
  const Values backward = WriteLoop(op.writer, loop, [](const Values& params) {
    return Values{Call("take_along_axis", {params[1], params[0]}, {{"axis", 1}}), params[0]};
  });
  return {Max(forward[0], {1}), Transpose(Squeeze(Where(within, backward[1], 0), {2}), {1, 0})};
}

// Vectors are left to the lowering, which makes matrices of them.
Value MatrixProduct(const Site& op) {
  if (const Value packed = ProductWithBlocks(op)) return packed;
  if (op.in[0].rank() < 2 || op.in[1].rank() < 2) return {};
  const Value a = Widened(op.attrs.Bool("transpose_x") ? Flip(op.in[0]) : op.in[0]);
  const Value b = Widened(op.attrs.Bool("transpose_y") ? Flip(op.in[1]) : op.in[1]);
  return Cast(op.writer.Write({{a.dtype(), op.output().shape}}, "MatMul", {a, b}),
              op.output().dtype);
}

}  // namespace

Rules ReductionRules() {
  return {
      {"reduce_sum", OverAxisRange("ReduceSum")},
      {"reduce_max", OverAxisRange("ReduceMax")},
      {"reduce_min", OverAxisRange("ReduceMin")},
      {"sum", OverAxes("ReduceSum")},
      {"max", OverAxes("ReduceMax")},
      {"min", OverAxes("ReduceMin")},
      {"prod", ProductOfElements},
      {"mean", OverAxes("ReduceMean", true)},
      {"sum_to", SummedTo},
      {"argmax", IndexOfMaximum},
      {"argsort", SortedOrder},
      {"arg_select", AsLowered},
      {"scan", Scanned},
      {"best_paths", BestPaths},
      {"reverse_scan", AsLowered},
      {"axis_product", AsLowered},
      {"other_products", AsLowered},
      {"product", [](const Site& op) { return op.Write("MatMul", {op.in[0], op.in[1]}); }},
      {"matmul", MatrixProduct},
  };
}

}  // namespace oarlock::onnx
