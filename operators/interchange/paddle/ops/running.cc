// Running sums, products and extremes along an axis.
#include <functional>
#include <limits>

#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/paddle/arguments.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::paddle {
namespace {

// Applies `run` to the input and its axis. Each result of an exclusive op leaves out its own
// element, so the input is shifted, and starts with `neutral`.
Value Running(const Arguments& op, const Term& neutral,
              const std::function<Value(Value, int)>& run) {
  Value x = op.Bool("flatten") ? Flattened(op.Input()) : op.Input();
  const int axis = op.Bool("flatten") ? 0 : op.Axis("axis dim", x.rank(), -1);
  const auto flipped = [&](Value y) {
    return op.Bool("reverse") ? Call("flip", {y}, {{"axes", Ints{axis}}}) : y;
  };
  x = flipped(x);
  if (op.Bool("exclusive"))
    x = Slice(Concat({Full(x, SizesWith(x, axis, 1), neutral), x}, axis), axis, 0, -1);
  return flipped(run(x, axis));
}

const Translated kCumulative("cumsum cumprod", "X axis", "Out", [](Arguments& op) {
  return Running(op, op.type() == "cumprod" ? 1 : 0,
                 [&](Value x, int axis) { return Call(op.type(), {x}, {{"axis", axis}}); });
});

// The states after each step along an axis. `next` takes a state and an element.
Value Accumulated(Program& program, Value x, int axis, double first, Value (*next)(Value, Value)) {
  const Value rows = WithAxisMoved(x, axis, 0);
  const Value start = Full(rows, SizesOf(rows, 1, rows.rank()), first);
  StaticRnn loop(program);
  loop.Step([&] {
    const Value state = loop.Memory(start);
    const Value result = next(state, loop.StepInput(rows));
    loop.UpdateMemory(state, result);
    loop.StepOutput(result);
  });
  return WithAxisMoved(loop.outputs()[0], 0, axis);
}

constexpr double kLeast = -std::numeric_limits<double>::infinity();

const Translated kLogCumSumExp("logcumsumexp", "X", "Out", [](Arguments& op) {
  return Running(op, kLeast, [&](Value x, int axis) {
    return Accumulated(op.program(), x, axis, kLeast,
                       [](Value a, Value b) { return LogSumExp(Stack({a, b}, 0), {0}); });
  });
});

// The index is the last position that set or equalled the record. A NaN beats every number.
const Translated kRunningExtreme("cummax cummin", "x", "out indices", [](Arguments& op) {
  const Value x = op.Input("x");
  const int axis = op.Axis("axis", x.rank(), -1);
  const auto greatest = [&](Value y) {
    return Accumulated(op.program(), Cast(y, DType::kFloat64), axis, kLeast,
                       [](Value a, Value b) { return Maximum(a, b); });
  };
  const Value keys = Cast(x, DType::kFloat64) * (op.type() == "cummax" ? 1 : -1);
  const Value is_record = Call("logical_or", {Equal(keys, greatest(keys)), NotEqual(x, x)});
  const Value places = Cast(greatest(Where(is_record, PositionsAlong(x, axis), 0)), DType::kInt64);
  op.Set("indices", {Cast(places, op.Type("dtype", DType::kInt64))});
  return Call("take_along_axis", {x, places}, {{"axis", axis}});
});

}  // namespace
}  // namespace oarlock::paddle
