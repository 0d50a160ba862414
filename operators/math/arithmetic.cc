// Arithmetic. Integers wrap around, and dividing one by zero gives zero, as in NumPy.
#include <cmath>

#include "framework/program.h"
#include "operators/math/division.h"
#include "operators/math/elementwise.h"

namespace oarlock {
namespace {

using enum Accepts;

const Registered kAdd =
    Binary<kNumbers>(ElementwiseOp::kAdd, [](auto a, auto b) { return a + b; })
        .Traits(kLinear)
        .Gradient(Unbroadcast([](const Forward&, Value dy, int) { return dy; }));

const Registered kSubtract =
    Binary<kNumbers>(ElementwiseOp::kSubtract, [](auto a, auto b) { return a - b; })
        .Traits(kLinear)
        .Gradient([](const Forward& op, Value dy, int input) {
          const Value sum = SumLike(dy, op.input(input));
          return input == 0 ? sum : -sum;
        });

const Registered kMultiply =
    Binary<kNumbers>(ElementwiseOp::kMultiply, [](auto a, auto b) { return a * b; })
        .Gradient(Unbroadcast(
            [](const Forward& op, Value dy, int input) { return dy * op.input(1 - input); }))
        .Traits(kBounded)
        .KeepZeros([](Op& op, int gradient) {
          op.def = &FindOp("masked_multiply");
          std::swap(op.inputs[0], op.inputs[gradient]);
        });

// Only a divisor that depends on the data can be 0 in a masked place.
Contents QuotientContents(const Op& op) {
  return op.inputs[1]->contents == Contents::kFixed ? op.inputs[0]->contents : Contents::kAnything;
}

const Registered kDivide =
    Binary<kFloats>(ElementwiseOp::kDivide, [](auto a, auto b) { return a / b; })
        .Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
          const Value scaled = dy / op.input(1);
          return input == 0 ? scaled : -(scaled * op.output());
        }))
        .Holds(QuotientContents)
        .KeepZeros([](Op& op, int gradient) {
          if (gradient == 0) op.def = &FindOp("masked_divide");
        });

// A product of two gradients, in a second derivative. Either may be 0 where the other is NaN.
Value MultiplyGradients(Value a, Value b) { return Call("multiply_gradients", {a, b}); }

Value ZeroIfEitherIsZero(Value a, Value b, const Attrs&) {
  return Where(Equal(b, 0), 0, Call("masked_multiply", {a, b}));
}

const Registered kMultiplyGradients =
    Composite("multiply_gradients", ZeroIfEitherIsZero)
        .Masks()
        .Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
          return MultiplyGradients(dy, op.input(1 - input));
        }));

// A gradient multiplied or divided by a forward value. The result is 0 wherever the gradient is 0,
// even if the forward value is NaN there; see framework/passes/masks.h. So each is a mask itself
// when it is differentiated again.
const Registered kMaskedMultiply =
    Binary<kFloats>(ElementwiseOp::kMaskedMultiply,
                    [](auto a, auto b) { return a == 0 ? 0 : a * b; })
        .Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
          return input == 0 ? dy * op.input(1) : MultiplyGradients(op.input(0), dy);
        }))
        .Masks();

const Registered kMaskedDivide =
    Binary<kFloats>(ElementwiseOp::kMaskedDivide, [](auto a, auto b) { return a == 0 ? 0 : a / b; })
        .Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
          const Value scaled = dy / op.input(1);
          return input == 0 ? scaled : -MultiplyGradients(op.output(), scaled);
        }))
        .Masks();

// Returns its input with subnormal numbers flushed to zero.
const Registered kFlushSubnormals =
    Composite(
        "flush_subnormals", +[](Value x, const Attrs&) { return x * 1; })
        .Traits(kFlushes | kBounded)
        .Gradient([](const Forward&, Value dy) { return dy; });

const Registered kNegate = Unary<kNumbers>(ElementwiseOp::kNegate, [](auto x) { return -x; })
                               .Traits(kLinear)
                               .Gradient([](const Forward&, Value dy) { return -dy; });

const Registered kAbs =
    Unary<kNumbers>(ElementwiseOp::kAbs, [](auto x) { return x <= 0 ? 0 - x : x; })
        .Gradient([](const Forward& op, Value dy) {
          return Where(op.input() > 0, dy, Where(op.input() < 0, -dy, 0));
        })
        .Traits(kBounded);

const Registered kFloorDivide = Binary<kNumbers>(ElementwiseOp::kFloorDivide, [](auto a, auto b) {
                                  return DivMod(a, b).first;
                                }).NoGradient();

const Registered kRemainder = Binary<kNumbers>(ElementwiseOp::kRemainder, [](auto a, auto b) {
                                return DivMod(a, b).second;
                              }).Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
  return input == 0 ? dy : -(dy * FloorDivide(op.input(0), op.input(1)));
}));

// The gradient of maximum and minimum goes to the input that was chosen. In a tie, each gets half.
Value ChoiceGradient(const Forward& op, Value dy, int input) {
  const Value share = Where(Equal(op.input(0), op.input(1)), dy * 0.5, dy);
  return Where(Equal(op.input(input), op.output()), share, 0);
}

// A NaN on either side gives NaN.
const Registered kMaximum =
    Binary<kNumbers>(ElementwiseOp::kMaximum,
                     [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; })
        .Gradient(Unbroadcast(ChoiceGradient))
        .Traits(kBounded);

const Registered kMinimum =
    Binary<kNumbers>(ElementwiseOp::kMinimum,
                     [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; })
        .Gradient(Unbroadcast(ChoiceGradient))
        .Traits(kBounded);

Value Clamp(Inputs in, const Attrs&) { return Minimum(Maximum(in[0], in[1]), in[2]); }

// As in Paddle, an element that lies on a bound still gets the gradient.
Value ClampGradient(const Forward& op, Value dy, int input) {
  const Value x = op.input(0);
  const Value low = op.input(1);
  const Value high = op.input(2);
  if (input == 0) return Where((low <= x) & (x <= high), dy, 0);
  return Where(input == 1 ? (x < low) & (low <= high) : high < Maximum(x, low), dy, 0);
}

const Registered kClip =
    Composite("clip", Clamp).Arity(3).Gradient(Unbroadcast(ClampGradient)).Traits(kBounded);

}  // namespace
}  // namespace oarlock
