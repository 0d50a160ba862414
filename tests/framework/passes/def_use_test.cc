#include "framework/passes/def_use.h"

#include "operators/control_flow/flow.h"
#include "operators/ops.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

TEST(DefUse, CountsFeedsFetchesAndOverwrites) {
  Program program;
  const Value x = program.Data("x", {3});
  const Value y = Tanh(x);
  const Value z = Exp(y);
  const Value twice = z * z;
  Assign(x, twice);

  DefUse index(program, {VarOf(x).name});
  EXPECT_TRUE(index.IsSingleAssignment(&VarOf(x)));
  EXPECT_EQ(index.reads(&VarOf(x)), 3);
  EXPECT_EQ(index.Producer(&VarOf(x)), nullptr);
  ASSERT_NE(index.Producer(&VarOf(z), "exp"), nullptr);
  EXPECT_EQ(index.Producer(&VarOf(z), "tanh"), nullptr);
  EXPECT_EQ(index.OnlyReader(&VarOf(y)), index.Producer(&VarOf(z)));
  EXPECT_EQ(index.OnlyReader(&VarOf(z)), nullptr);
  EXPECT_EQ(index.writes(&VarOf(twice)), 2);
  EXPECT_NE(index.Producer(&VarOf(twice), "assign"), nullptr);
}

TEST(DefUse, AReadInsideABranchCountsButIsNotTheOnlyReader) {
  Program program;
  const Value x = program.Data("x", {3});
  const Value y = Tanh(x);
  Cond(
      program.Data("choice", {}, DType::kBool), [&] { return Values{Exp(y)}; },
      [&] { return Values{x}; });
  const DefUse index(program);
  EXPECT_EQ(index.reads(&VarOf(y)), 1);
  EXPECT_EQ(index.OnlyReader(&VarOf(y)), nullptr);
}

TEST(DefUse, FollowsAProgramThatIsBeingWritten) {
  Program program;
  DefUse index;
  const Value half = program.Constant(Tensor::Of<float>({}, {0.5}));
  const Value square = half * half;
  EXPECT_EQ(index.ConstantValue(VarOf(square)).At<double>(0), 0.25);
  const Value sum = square + program.Data("x", {});
  EXPECT_NE(index.Producer(&VarOf(sum), "add"), nullptr);
  EXPECT_FALSE(index.ConstantValue(VarOf(sum)));
  EXPECT_FALSE(index.ConstantValue(VarOf(BroadcastTo(square, {1000}))));
}

}  // namespace
}  // namespace oarlock
