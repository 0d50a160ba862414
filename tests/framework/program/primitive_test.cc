// Primitives with several outputs and with aliases, the handles, and the constant folder.
#include <algorithm>
#include <utility>

#include "executor/executor.h"
#include "executor/explain.h"
#include "framework/program/evaluate.h"
#include "framework/program/handles.h"
#include "framework/program/inference.h"
#include "operators/ops.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

// (stack, x): the stack with x in its first place, and what was there before.
std::vector<ValueInfo> ExchangeTypes(Inputs in, const Attrs&) {
  return {{TensorType(in[0].info())}, {TensorType(in[1].info())}};
}

void Exchange(std::span<const DenseArray> in, std::span<const DenseArray> out, const Attrs&) {
  *out[1].data<float>() = std::exchange(*out[0].data<float>(), *in[1].data<float>());
}

const Registered kExchange =
    Primitive("test_exchange", ExchangeTypes).Arity(2).Aliases(0, 0).Reference(Exchange);

std::vector<float> Floats(const Tensor& tensor) {
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

class Primitives : public testing::Test {
 protected:
  static std::vector<std::string> NamesOf(const Values& values) {
    std::vector<std::string> names;
    for (const Value value : values) names.push_back(VarOf(value).name);
    return names;
  }
  std::vector<Tensor> Run(const Values& fetched, const Tensor& x) {
    return executor_.Run(program_, scope_, {{"x", x}}, NamesOf(fetched));
  }

  Program program_;
  Scope scope_;
  Executor executor_{{}, 1};
  Value x_ = program_.Data("x", {-1});
  Value nine_ = program_.Constant(Tensor::Of<float>({}, {9}));
};

TEST_F(Primitives, GiveSeveralOutputsAndLeaveAnAliasedInputThatIsStillRead) {
  const Value doubled = x_ * 2;
  const Values outputs = CallMany("test_exchange", {doubled, nine_});
  const Tensor x = Tensor::Of<float>({3}, {1, 2, 3});
  const std::vector<Tensor> all = Run({outputs[0], outputs[1], doubled + 0.5}, x);
  EXPECT_EQ(Floats(all[0]), (std::vector<float>{9, 4, 6}));
  EXPECT_EQ(Floats(all[1]), (std::vector<float>{2}));
  EXPECT_EQ(Floats(all[2]), (std::vector<float>{2.5, 4.5, 6.5}));
  EXPECT_EQ(Floats(Run({CallMany("test_exchange", {x_, nine_})[1]}, x)[0]),
            (std::vector<float>{1}));
  EXPECT_EQ(Floats(x), (std::vector<float>{1, 2, 3}));
}

TEST_F(Primitives, UpdateAnAliasedInputInPlaceWhereItDies) {
  Value stack = x_ * 2;
  for (int i = 0; i < 4; ++i) stack = CallMany("test_exchange", {stack, nine_ + i})[0];
  const Value total = Sum(stack);
  const Tensor x = Tensor::Of<float>({10'000}, std::vector<float>(10'000, 1));
  const auto plan = executor_.PlanFor(program_, scope_, {{"x", x}}, NamesOf({total}), {});
  EXPECT_LT(Explain(*plan).peak_bytes, x.type().Bytes() * 3 / 2);
  EXPECT_EQ(Run({total}, x)[0].At<float>(0), 2 * 9'999 + 12);
}

TEST(TryFold, ComputesEveryOutputWithinItsLimit) {
  FoldingBuilder builder;
  const Values inputs = {builder.Constant(Tensor::Of<float>({3}, {1, 2, 3})),
                         builder.Constant(Tensor::Of<float>({}, {9}))};
  const OpDef& def = FindOp("test_exchange");
  const std::vector<ValueInfo> types = InferOutputs(def, inputs, {});
  const std::vector<Tensor> folded = TryFold(def, inputs, {}, types, {3});
  ASSERT_EQ(folded.size(), 2);
  EXPECT_EQ(Floats(folded[0]), (std::vector<float>{9, 2, 3}));
  EXPECT_EQ(Floats(folded[1]), (std::vector<float>{1}));
  EXPECT_TRUE(TryFold(def, inputs, {}, types, {2}).empty());
}

TEST(Handles, NameTheirOperators) {
  EXPECT_TRUE(&FindOp("concat") == ops::kConcat);
  EXPECT_FALSE(&FindOp("slice") == ops::kConcat);
  EXPECT_TRUE(CallsBlocks(&FindOp("while_grad")));
  EXPECT_FALSE(CallsBlocks(&FindOp("recurrent")));
}

}  // namespace
}  // namespace oarlock
