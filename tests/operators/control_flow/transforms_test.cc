// The transforms of functions, on polynomials whose derivatives are exact in floats.
#include "operators/control_flow/transforms.h"

#include "executor/executor.h"
#include "operators/ops.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

using Numbers = std::vector<float>;

// The product of the rows, by a loop.
Values Product(const Values& x) {
  const auto step = [](const Values& v) { return Values{v[0] * v[1]}; };
  return Scan(step, {ProgramOf(x[0]).Constant(Tensor::Scalar(DType::kFloat32, 1.0))}, x);
}

Values Squares(const Values& x) { return {x[0] * x[0]}; }

class Transforms : public testing::Test {
 protected:
  // A feed that holds 2, 3, 4 and so on.
  Value Input(const std::string& name, const Shape& shape) {
    Tensor tensor({DType::kFloat32, shape});
    for (float next = 2; float& element : tensor.elements<float>()) element = next++;
    feeds.emplace_back(name, tensor);
    return main.Data(name, shape);
  }

  Numbers Run(Value fetch) {
    Tensor result = executor.Run(main, scope, feeds, {VarOf(fetch).name})[0];
    const auto elements = result.elements<float>();
    return {elements.begin(), elements.end()};
  }

  Program main;
  Feeds feeds;
  Scope scope;
  Executor executor{{}, 2};
  Value x = Input("x", {3});
};

TEST_F(Transforms, DifferentiateALoopTwice) {
  EXPECT_EQ(Run(Grad(Product)({x})[0]), (Numbers{12, 8, 6}));
  const Numbers hessian = {0, 4, 3, 4, 0, 2, 3, 2, 0};
  EXPECT_EQ(Run(Hessian(Product)({x})[0]), hessian);
  EXPECT_EQ(Run(JacFwd(Grad(Product))({x})[0]), hessian);
}

TEST_F(Transforms, MultiplyByAJacobianFromEitherSide) {
  const Derivative forward = Jvp(Product, {x}, {x + 1});
  EXPECT_EQ(Run(forward.results[0]), Numbers{24});
  EXPECT_EQ(Run(forward.derivatives[0]), Numbers{12 * 3 + 8 * 4 + 6 * 5});
  EXPECT_EQ(Run(Vjp(Squares, {x}, {x + 1}).derivatives[0]), (Numbers{12, 24, 40}));
}

TEST_F(Transforms, MapTheGradientOfALoop) {
  EXPECT_EQ(Run(Vmap(Grad(Product))({Input("many", {2, 3})})[0]), (Numbers{12, 8, 6, 42, 35, 30}));
}

TEST_F(Transforms, RefuseWhatHasNoDerivative) {
  EXPECT_THROW(Grad(Squares)({x}), Error);
  EXPECT_THROW(Grad(Squares)({main.Data("n", {}, DType::kInt64)}), Error);
  EXPECT_THROW(Jvp(Squares, {x}, {Input("short", {2})}), Error);
}

}  // namespace
}  // namespace oarlock
