// Sorting and solving usually take memory of their own. These kernels must work in their outputs.
#include <gtest/gtest.h>

#include "executor/executor.h"
#include "framework/program.h"
#include "operators/ops.h"
#include "tests/allocations.h"

namespace oarlock {
namespace {

TEST(AWarmRun, SortsAndSolvesWithoutAllocating) {
  if (!CanCountAllocations()) GTEST_SKIP() << "the sanitizer has its own operator new";
  constexpr int64_t kSize = 40;
  Program program;
  const Value x = Normal(RandomKey(program), {kSize, kSize}, 0, 1, DType::kFloat64);
  const Value solved = Call("solve", {Call("cholesky", {MatMul(x, x, true)}), x});
  const Values best = CallMany("topk", {Call("cumprod", {solved}), Size(9).In(program)});
  const Value result = Call("put_along_axis", {x, best[0], best[1]}, {{"axis", 1}});
  const Value total = program.Persistable("total", {DType::kFloat64, {}});
  Assign(total + Sum(result), total);

  Executor executor;
  Scope scope;
  scope.Set("total", Tensor::Scalar(DType::kFloat64, 0.0));
  const auto run = [&] { executor.Run(program, scope); };
  run();
  EXPECT_EQ(CountAllocations(run), 0);
}

}  // namespace
}  // namespace oarlock
