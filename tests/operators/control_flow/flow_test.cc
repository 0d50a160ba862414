// Branches, loops and host functions, written with the C++ builder API.
#include "operators/control_flow/flow.h"

#include "executor/executor.h"
#include "framework/formats/program_desc.h"
#include "framework/passes/backward.h"
#include "operators/control_flow/host.h"
#include "tests/allocations.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

Tensor Number(double value) { return Tensor::Scalar(DType::kFloat32, value); }
Tensor Count(int64_t value) { return Tensor::Scalar(DType::kInt64, value); }

class Flow : public testing::Test {
 protected:
  Value Input(const std::string& name, const Shape& shape) {
    const Value input = main.Data(name, shape);
    VarOf(input).stop_gradient = false;
    return input;
  }

  // `body`, as often as the feed "n" says.
  Value Repeat(Value first, const std::function<Value(Value)>& body) {
    return While([&](const Values& v) { return v[0] < n; },
                 [&](const Values& v) { return Values{v[0] + 1, body(v[1])}; },
                 {main.Constant(Count(0)), first})[1];
  }

  std::vector<Tensor> Run(const Values& fetches, const Feeds& feeds,
                          const RunOptions& options = {}) {
    Fetches names;
    for (const Value fetch : fetches) names.push_back(VarOf(fetch).name);
    return executor.Run(main, scope, feeds, names, options);
  }

  Program main;
  Value n = main.Data("n", {}, DType::kInt64);
  Scope scope;
  Executor executor{{}, 3};
};

TEST_F(Flow, OnlyTheTakenBranchCounts) {
  const Value x = Input("x", {});
  const Value y = Cond(x > 0, [&] { return Values{Sqrt(x)}; }, [&] { return Values{x * 3}; })[0];
  const Values fetches = {y, Gradients({y}, {x})[0]};
  EXPECT_EQ(Run(fetches, {{"x", Number(4)}}), (std::vector{Number(2), Number(0.25)}));
  EXPECT_EQ(Run(fetches, {{"x", Number(-4)}}), (std::vector{Number(-12), Number(3)}));
}

TEST_F(Flow, AnIndexOutOfRangeTakesTheLastBranch) {
  const Value y = Switch(n, {[&] { return Values{n + 10}; }, [&] { return Values{n * 2}; }})[0];
  EXPECT_EQ(Run({y}, {{"n", Count(0)}})[0], Count(10));
  EXPECT_EQ(Run({y}, {{"n", Count(-7)}})[0], Count(-14));
}

TEST_F(Flow, ALoopAndItsGradientSurviveSerializing) {
  const Value x = Input("x", {});
  const Value y = Repeat(x, [](Value s) { return s * s; });
  const Fetches fetches = {VarOf(y).name, VarOf(Gradients({y}, {x})[0]).name};
  const auto parsed = ParseProgram(SerializeProgram(main));
  EXPECT_EQ(executor.Run(*parsed, scope, {{"x", Number(2)}, {"n", Count(3)}}, fetches),
            (std::vector{Number(256), Number(1024)}));
  EXPECT_EQ(executor.Run(*parsed, scope, {{"x", Number(2)}, {"n", Count(0)}}, fetches),
            (std::vector{Number(2), Number(1)}));
}

TEST_F(Flow, AStateMayOutgrowTheArena) {
  const Value x = Input("x", {1});
  const Value y = Sum(Repeat(x, [](Value s) { return Concat({s, s}, 0); }));
  const std::vector<Tensor> results =
      Run({y, Gradients({y}, {x})[0]}, {{"x", Tensor::Of<float>({1}, {3})}, {"n", Count(12)}});
  EXPECT_EQ(results[0], Number(3 * 4096));
  EXPECT_EQ(results[1].At<float>(0), 4096);
}

TEST_F(Flow, LoopsSideBySideGiveTheBytesOfASerialRun) {
  const Value x = Input("x", {48, 48});
  const Value y = Repeat(x, [&](Value s) { return Tanh(MatMul(s, x)) + Sin(MatMul(x, s)); }) *
                  Repeat(x, [&](Value s) { return Cos(MatMul(s, s)); });
  const Values fetches = {y, Gradients({y}, {x})[0]};
  const Feeds feeds = {{"x", Random(0).Floats({48, 48})}, {"n", Count(4)}};
  EXPECT_EQ(Run(fetches, feeds), Run(fetches, feeds, {{.force_sequential_run = true}}));
}

TEST_F(Flow, AnIterationAllocatesNothing) {
  if (!CanCountAllocations()) GTEST_SKIP();
  const Value y = Repeat(Input("x", {}), [](Value s) {
    return Cond(s > 1, [&] { return Values{s / 2}; }, [&] { return Values{s + 1}; })[0];
  });
  const auto allocations = [&](int64_t iterations) {
    return CountAllocations([&] { Run({y}, {{"x", Number(1)}, {"n", Count(iterations)}}); });
  };
  allocations(1);
  EXPECT_EQ(allocations(1000), allocations(1));
}

TEST_F(Flow, APollStopsAnEndlessLoop) {
  const Value y =
      While([](const Values& v) { return v[0] > 0; }, [](const Values& v) { return v; }, {n})[0];
  const RunOptions options{.poll = [] { Fail(ErrorKind::kInterrupted, "stop"); }};
  EXPECT_EQ(ErrorOf([&] { Run({y}, {{"n", Count(1)}}, options); }).kind(), ErrorKind::kInterrupted);
}

TEST_F(Flow, AHostFunctionIsCalledOnceForEachIteration) {
  const auto calls = std::make_shared<int>(1);
  const Value x = Input("x", {});
  const Value y = Repeat(x, [&](Value s) {
    const Value factor = ZerosLike(s);
    CallHost(main, [calls](const auto&) { return std::vector{Number(++*calls)}; }, {}, {factor});
    return s * factor;
  });
  EXPECT_EQ(Run(Gradients({y}, {x}), {{"x", Number(1)}, {"n", Count(3)}})[0], Number(2 * 3 * 4));
}

TEST_F(Flow, BranchesThatDisagreeNameTheUsersLine) {
  const Branch one = [&] { return Values{n}; };
  const Branch none = [] { return Values{}; };
  const int line = __LINE__ + 1;
  const Error error = ErrorOf([&] { Cond(n > 0, one, none); });
  EXPECT_TRUE(std::string(error.what()).starts_with("cond: one branch gives 1 results"));
  EXPECT_NE(std::string(error.what()).find(Str("flow_test.cc:", line)), std::string::npos);
}

}  // namespace
}  // namespace oarlock
