// Random numbers. They have Paddle's distributions, but come from our own generator.
#include "operators/interchange/paddle/arguments.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::paddle {
namespace {

// With a seed, every run draws the same numbers.
Value KeyOf(const Arguments& op) {
  const int64_t seed = op.Int("seed", 0);
  return seed != 0 ? Size(seed).In(op.program()) : RandomKey(op.program());
}

Sizes DrawnShape(const Arguments& op) { return op.SizeList("ShapeTensor ShapeTensorList shape"); }

const Translated kUniform("uniform uniform_random", "ShapeTensor min max", "Out",
                          [](Arguments& op) {
                            return Uniform(KeyOf(op), DrawnShape(op), op.Float("min", -1),
                                           op.Float("max", 1), op.Type("dtype", DType::kFloat32));
                          });

const Translated kGaussian("gaussian gaussian_random", "ShapeTensor", "Out", [](Arguments& op) {
  return Normal(KeyOf(op), DrawnShape(op), op.Float("mean", 0), op.Float("std", 1),
                op.Type("dtype", DType::kFloat32));
});

const Translated kRandint("randint", "ShapeTensor", "Out", [](Arguments& op) {
  const Value drawn = Call("randint", {KeyOf(op), Vector(op.program(), DrawnShape(op))},
                           {{"low", op.Int("low", 0)}, {"high", op.Int("high")}});
  return Cast(drawn, op.Type("dtype", DType::kInt64));
});

const Translated kRandperm("randperm", "", "Out", [](Arguments& op) {
  const Size count = op.Int("n");
  const Value drawn = Uniform(KeyOf(op), {count}, 0, 1, DType::kFloat64);
  return Cast(Call("argsort", {drawn, Vector(op.program(), {count})}),
              op.Type("dtype", DType::kInt64));
});

const Translated kBernoulli("bernoulli", "X", "Out", [](Arguments& op) {
  return Call("bernoulli", {KeyOf(op), op.Input()});
});

const Translated kMultinomial("multinomial", "X num_samples", "Out", [](Arguments& op) {
  return Call("multinomial", {KeyOf(op), op.Input(), op.Number("num_samples", DType::kInt64, 1)},
              {{"replacement", op.Bool("replacement")}});
});

const Translated kGumbelSoftmax("gumbel_softmax", "X", "Out", [](Arguments& op) {
  constexpr double kLeastDraw = 1e-30;  // The logarithms must stay finite.
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), -1);
  const Value noisy =
      x - Log(-Log(Maximum(Uniform(KeyOf(op), SizesOf(x), 0, 1, x.dtype()), kLeastDraw)));
  if (!op.Bool("hard")) return Softmax(noisy / op.Float("temperature", 1), axis);
  return Cast(Equal(PositionsAlong(x, axis), ArgMax(noisy, axis, kKeepDims)), x.dtype());
});

}  // namespace
}  // namespace oarlock::paddle
