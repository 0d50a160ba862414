// Scopes under several threads. The thread sanitizer runs these too.
#include "framework/scope.h"

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "executor/executor.h"
#include "operators/ops.h"
#include "operators/training/optimizer.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

// Each run adds 1 to every element of "a" and of "b".
struct Counters {
  Counters() {
    for (const char* name : {"a", "b"}) {
      const Value zeros =
          BroadcastTo(startup.Constant(Tensor::Scalar(DType::kFloat32, 0.0)), {5000});
      const Value state = State(main, name, zeros);
      Assign(state + 1, state);
    }
  }

  Program main;
  Program startup;
  Scope scope;
};

TEST(Scopes, ReadersAndWritersSeeTheStateBetweenTwoRuns) {
  constexpr int kRuns = 300;
  Counters counters;
  Executor().Run(counters.startup, counters.scope);
  const auto train = [&] {
    Executor executor;
    for (int run = 0; run < kRuns; ++run) executor.Run(counters.main, counters.scope);
  };
  {
    const std::jthread first(train);
    const std::jthread second(train);
    for (int read = 0; read < kRuns; ++read) {
      const NamedTensors seen = counters.scope.FindAll({"a", "b"});
      ASSERT_TRUE(seen.at("a") == seen.at("b"));
      ASSERT_EQ(seen.at("a").At<int>(0), seen.at("a").At<int>(4999));
    }
  }
  EXPECT_EQ(counters.scope.Find("b").At<int>(77), 2 * kRuns);
}

TEST(Scopes, AWaitThatCouldNeverEndIsAnError) {
  const Scope scope;
  const Uses x{{"x"}, {"x"}};
  const Uses y{{"y"}, {"y"}};
  std::atomic<int> holding = 0;
  const auto cross = [&](const Uses& own, const Uses& other) {
    const Claim outer(scope, own);
    for (++holding; holding < 2;) std::this_thread::yield();
    try {
      const Claim inner(scope, other);
      return 0;
    } catch (const Error&) {
      return 1;
    }
  };
  auto first = std::async(std::launch::async, cross, x, y);
  EXPECT_EQ(cross(y, x) + first.get(), 1);
}

TEST(Scopes, AValueThatIsSetSurvivesOnlyTheFirstStartup) {
  Counters counters;
  counters.scope.Set("a", Tensor::Of({5000}, std::vector<float>(5000, 7)));
  Executor executor;
  executor.Run(counters.startup, counters.scope);
  EXPECT_EQ(counters.scope.Find("a").At<int>(0), 7);
  EXPECT_EQ(counters.scope.Find("b").At<int>(0), 0);
  executor.Run(counters.startup, counters.scope);
  EXPECT_EQ(counters.scope.Find("a").At<int>(0), 0);
}

TEST(Scopes, EveryNonzeroByteOfABoolIsTrue) {
  std::array<uint8_t, 3> bytes = {0, 2, 255};
  const Tensor flags = Tensor::Borrow({DType::kBool, {3}}, bytes.data());
  Program program;
  Scope scope;
  scope.Set("held", flags);
  const Value total = Sum(program.Data("fed", {3}, DType::kBool)) + Sum(program.Constant(flags)) +
                      Sum(program.Persistable("held", flags.type()));
  EXPECT_EQ(Executor().Run(program, scope, {{"fed", flags}}, {VarOf(total).name})[0].At<int>(0), 6);
  EXPECT_EQ(bytes[2], 255);
}

TEST(Minimize, RefusesToDoubleAStep) {
  Program main;
  Program startup;
  const Value loss =
      Square(Parameter(main, "w", startup.Constant(Tensor::Scalar(DType::kFloat32, 1.0))));
  Minimize(loss, Sgd(0.1), startup);
  EXPECT_THROW(Minimize(loss, Sgd(0.1), startup), Error);
}

}  // namespace
}  // namespace oarlock
