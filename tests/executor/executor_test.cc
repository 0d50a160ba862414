// Programs written with the C++ builder API, and what an executor promises about running them.
#include "executor/executor.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "executor/planning/plan.h"
#include "executor/profiler.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/training/optimizer.h"
#include "tests/allocations.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

std::string BuiltAt(int line) { return Str("tests/executor/executor_test.cc:", line); }

// A model with the training that changes it.
struct Model {
  Value Weight(const Shape& shape) {
    const double deviation = 1 / std::sqrt(static_cast<double>(shape[0]));
    return Parameter(main, Str("w", main.vars().size()),
                     Normal(RandomKey(startup), SizesOf(shape), 0, deviation));
  }

  // The last state of a plain recurrent network over `sequence`.
  Value Recur(Value sequence, int64_t width) {
    const Value w = Weight({sequence.shape()[2] + width, width});
    StaticRnn rnn(main);
    Value previous;
    rnn.Step([&] {
      const Value input = rnn.StepInput(sequence);
      previous = rnn.Memory({-1, width}, sequence);
      rnn.UpdateMemory(previous, Tanh(MatMul(Concat({input, previous}, 1), w)));
    });
    return rnn.Final(previous);
  }

  Program main;
  Program startup;
  Scope scope;
};

TEST(Builder, AnErrorNamesTheOpTheTypesAndTheUsersLine) {
  Program main;
  const Value hidden = main.Data("hidden", {32, 128});
  const Value w = main.Data("w", {256, 64});
  const int line = __LINE__ + 1;
  const Error error = ErrorOf([&] { MatMul(hidden, w); });
  const std::string message = error.what();
  EXPECT_EQ(error.kind(), ErrorKind::kValue);
  EXPECT_TRUE(message.starts_with("matmul: ")) << message;
  EXPECT_NE(message.find("'hidden' is float32[32, 128] and 'w' is float32[256, 64]"),
            std::string::npos)
      << message;
  EXPECT_TRUE(message.ends_with(BuiltAt(line))) << message;
  EXPECT_TRUE(main.root().ops.empty());
}

// Each of these calls other functions of the library, whose own lines must not show.
TEST(Builder, OpsNoteTheUsersLineAndNeverTheLibrarys) {
  Model model;
  const Value x = model.main.Data("x", {-1, -1, 3});
  const int line = __LINE__ + 1;
  const Value square = Square(x);
  EXPECT_TRUE(model.main.root().ops.back()->source.ends_with(BuiltAt(line)));
  Minimize(Mean(Dropout(model.Recur(square, 4), 0.5)), Adam(0.1), model.startup);
  for (const Program* program : {&model.main, &model.startup}) {
    for (const auto& block : program->blocks()) {
      for (const auto& op : block->ops) {
        EXPECT_TRUE(op->source.empty() || op->source.find("executor_test.cc:") != std::string::npos)
            << op->def->name << " was built at " << op->source;
      }
    }
  }
}

TEST(Builder, AnErrorInAStepNamesItsLineAndLeavesNoLoop) {
  Program main;
  const Value x = main.Data("x", {5, 2, 3});
  StaticRnn rnn(main);
  const int line = __LINE__ + 1;
  const auto step = [&] { rnn.UpdateMemory(rnn.Memory({-1, 4}, x), rnn.StepInput(x)); };
  const std::string message = ErrorOf([&] { rnn.Step(step); }).what();
  EXPECT_TRUE(message.ends_with(BuiltAt(line))) << message;
  EXPECT_EQ(main.cursor().block, &main.root());
  for (const auto& op : main.root().ops) EXPECT_EQ(op->body, nullptr);
}

TEST(Executor, KeepsPlansUpToSomeBytesAndDropsTheLeastRecentlyUsed) {
  Program main;
  const Fetches fetches = {VarOf(Sum(main.Data("x", {-1}))).name};
  Executor executor({}, 1);
  Scope scope;
  const auto feed = [](int size) {
    return Feeds{{"x", Tensor::Of({size}, std::vector<float>(size, 1))}};
  };
  const std::weak_ptr favourite = executor.PlanFor(main, scope, feed(1), fetches);
  const std::weak_ptr forgotten = executor.PlanFor(main, scope, feed(2), fetches);
  const int64_t fitting = (32 << 20) / favourite.lock()->own_bytes();
  for (int size = 3; size < fitting + 100; ++size) {
    ASSERT_EQ(executor.Run(main, scope, feed(size), fetches)[0].At<int>(0), size);
    ASSERT_EQ(executor.PlanFor(main, scope, feed(1), fetches), favourite.lock());
  }
  EXPECT_LE(executor.cached_plans(), fitting);
  EXPECT_GT(executor.cached_plans(), fitting / 2);
  EXPECT_TRUE(forgotten.expired());
  executor.Clear();
  EXPECT_TRUE(favourite.expired());
}

TEST(Executor, UnfusedSequentialRunFollowsTheOrderWritten) {
  // Four towers, written a layer of each at a time, which the other scheduler runs a tower at a
  // time.
  constexpr int kSteps = 3;
  Model model;
  const Value x = model.main.Data("x", {kSteps, 8, 128});
  const Value w = model.Weight({128, 128});
  Ints written;
  const auto towers = [&](Value input) {
    Values tops(4, input);
    for (int layer = 0; layer < 16; ++layer) {
      tops[layer % 4] = MatMul(tops[layer % 4], w);
      written.push_back(model.main.cursor().block->ops.back()->id);
    }
    return Concat(tops, -1);
  };
  Fetches fetches = {VarOf(towers(x)).name};
  StaticRnn rnn(model.main, {.reverse = true});
  rnn.Step([&] { rnn.StepOutput(towers(rnn.StepInput(x))); });
  fetches.push_back(VarOf(rnn.outputs()[0]).name);
  std::vector<std::pair<int64_t, int64_t>> expected;  // The op and the step.
  for (const int step : {-1, 2, 1, 0}) {
    for (int i = 0; i < 16; ++i) expected.emplace_back(written[step < 0 ? i : 16 + i], step);
  }

  Executor executor({}, 7);
  executor.Run(model.startup, model.scope);
  Profiler profiler;
  executor.Run(
      model.main, model.scope, {{"x", Random(0).Floats(x.shape())}}, fetches,
      {.strategy = {.force_sequential_run = true, .enable_fusion = false}, .profiler = &profiler});
  const std::vector<Profiler::Row> rows = profiler.rows();
  std::vector<std::pair<int64_t, int64_t>> traced;
  for (const Profiler::Event& event : profiler.events()) {
    const InstructionSummary& instruction = rows[event.row].instruction;
    if (instruction.flops > 0 && instruction.ops.at(0).type == "matmul")
      traced.emplace_back(instruction.ops[0].id, event.step);
  }
  EXPECT_EQ(traced, expected);
}

// The parameters are enable_fusion, force_sequential_run and the threads.
class EveryWay : public testing::TestWithParam<std::tuple<bool, bool, int>> {
 protected:
  RunOptions options_ = {.strategy = {.force_sequential_run = std::get<1>(GetParam()),
                                      .enable_fusion = std::get<0>(GetParam())}};
  Executor executor_{{}, std::get<2>(GetParam())};
  Random random_{0};
};

INSTANTIATE_TEST_SUITE_P(, EveryWay,
                         testing::Combine(testing::Bool(), testing::Bool(), testing::Values(1, 3)),
                         [](const auto& info) {
                           return Str(std::get<0>(info.param) ? "Fused" : "Unfused",
                                      std::get<1>(info.param) ? "Sequential" : "",
                                      std::get<2>(info.param));
                         });

TEST_P(EveryWay, ARegressionFindsItsWeights) {
  Model model;
  const Value x = model.main.Data("x", {-1, 3});
  const Value w = model.Weight({3, 1});
  const Value truth = model.main.Constant(Tensor::Of<float>({3, 1}, {2, -1, 0.5}));
  Minimize(MseLoss(MatMul(x, w), MatMul(x, truth)), Sgd(0.5), model.startup);

  executor_.Run(model.startup, model.scope);
  for (int step = 0; step < 100; ++step)
    executor_.Run(model.main, model.scope, {{"x", random_.Floats({16, 3})}}, {}, options_);
  const Tensor learned = model.scope.Find(VarOf(w).name);
  for (int i = 0; i < 3; ++i)
    EXPECT_NEAR(learned.At<double>(i), truth.info().known.At<double>(i), 1e-4);
}

TEST_P(EveryWay, ARecurrentNetworkLearnsToRecallItsFirstInput) {
  Model model;
  const Value x = model.main.Data("x", {-1, -1, 1});
  const Value last = model.Recur(x, 12);
  const Value loss = MseLoss(MatMul(last, model.Weight({12, 1})), Squeeze(Slice(x, 0, 0, 1), {0}));
  Minimize(loss, Adam(2e-2), model.startup);

  executor_.Run(model.startup, model.scope);
  const auto train = [&] {
    return executor_
        .Run(model.main, model.scope, {{"x", random_.Floats({4, 32, 1})}}, {VarOf(loss).name},
             options_)[0]
        .At<double>(0);
  };
  EXPECT_GT(train(), 0.1);  // Without a memory the best is 1/3.
  for (int step = 0; step < 300; ++step) train();
  EXPECT_LT(train(), 0.01);
}

TEST_P(EveryWay, PollStopsARunWhichThenChangesNothing) {
  Model model;
  const Value steps = model.main.Data("steps", {}, DType::kInt64);
  const Value runs = State(model.main, "runs", model.startup.Constant(Tensor::Of<float>({}, {0})));
  Assign(runs + 1, runs);
  for (const char* name : {"left", "right"}) {
    const Value state = State(model.main, name, model.startup.Constant(random_.Floats({12, 64})));
    const Value w = model.Weight({64, 64});
    StaticRnn rnn(model.main, {.steps = Size(steps)});
    rnn.Step([&] { Assign(Tanh(MatMul(state, w)), state); });
  }
  executor_.Run(model.startup, model.scope);
  const Tensor left = model.scope.Find("left").Clone();
  const auto run = [&](int64_t count) {
    executor_.Run(model.main, model.scope, {{"steps", Tensor::Scalar(DType::kInt64, count)}}, {},
                  options_);
  };

  int polls = 0;
  options_.poll = [&] {
    if (++polls == 2) Fail(ErrorKind::kInterrupted, "stop");
  };
  EXPECT_EQ(ErrorOf([&] { run(100'000'000); }).kind(), ErrorKind::kInterrupted);
  EXPECT_EQ(polls, 2);
  EXPECT_EQ(model.scope.Find("runs").At<int>(0), 0);
  EXPECT_TRUE(model.scope.Find("left") == left);

  run(3);
  EXPECT_EQ(model.scope.Find("runs").At<int>(0), 1);
  EXPECT_FALSE(model.scope.Find("left") == left);
}

TEST_P(EveryWay, AWarmRunAllocatesNothingButItsFetches) {
  if (!CanCountAllocations()) GTEST_SKIP() << "the sanitizer has its own operator new";
  const int64_t for_one_fetch = CountAllocations([] {
    std::vector<Tensor> fetched;
    fetched.emplace_back(TensorType());
  });
  ASSERT_GT(for_one_fetch, 0);
  for (const auto& [towers, steps, width] : {std::tuple(1, 2, 4), {3, 20, 4}, {4, 9, 96}}) {
    SCOPED_TRACE(Str(towers, " towers, ", steps, " steps, ", width, " wide"));
    Model model;
    const Value ids = model.main.Data("ids", {-1, -1}, DType::kInt64);
    const Value x = Dropout(Embedding(ids, model.Weight({5, width})), 0.1);
    Values states(towers);
    for (Value& state : states) state = model.Recur(x, width);
    const Value loss = CrossEntropy(Concat(states, 1), Squeeze(Slice(ids, 0, 0, 1), {0}));
    Optimizer adam = Adam(1e-3);
    adam.clip_norm = 1;
    Minimize(loss, adam, model.startup);

    executor_.Run(model.startup, model.scope);
    const Feeds feeds = {{"ids", Tensor::Of({steps, 24}, Ints(steps * size_t{24}, 1))}};
    for (const Fetches& fetches : {Fetches(), Fetches{VarOf(loss).name}}) {
      const auto run = [&] { executor_.Run(model.main, model.scope, feeds, fetches, options_); };
      run();
      EXPECT_EQ(CountAllocations(run), fetches.empty() ? 0 : for_one_fetch);
    }
  }
}

// Each of the last allocations is the first to fail once, and so are some of the earlier ones.
TEST_P(EveryWay, ARunThatRunsOutOfMemoryChangesNothingAndWorksTheNextTime) {
  if (!CanCountAllocations()) GTEST_SKIP() << "the sanitizer has its own operator new";
  Model model;
  const Value x = model.main.Data("x", {2, 1, 400});
  const Value last = model.Recur(x, 4);
  const Value loss = Mean(MatMul(last, model.Weight({4, 60'000})));
  Assign(loss, State(model.main, "a name too long to be stored in place",
                     model.startup.Constant(Tensor::Of<float>({}, {0}))));
  Minimize(loss, Sgd(0.1), model.startup);
  executor_.Run(model.startup, model.scope);
  const auto values = [&] {
    std::map<std::string, Tensor> copies;
    for (const std::string& name : model.scope.Names())
      copies[name] = model.scope.Find(name).Clone();
    return copies;
  };
  const Feeds feeds = {{"x", random_.Floats(x.shape())}};
  std::optional<Executor> executor(std::in_place, Place(), executor_.threads());
  const std::function<void()> run = [&] {
    executor->Run(model.main, model.scope, feeds, {}, options_);
  };
  const auto before = values();
  const int64_t all = CountAllocations(run);
  const auto after = values();
  ASSERT_FALSE(before == after);

  int failures = 0;
  for (int64_t lacking = 1; lacking <= all; lacking += 1 + lacking / 4) {
    for (const auto& [name, value] : before) model.scope.Set(name, value.Clone());
    executor.emplace(Place(), executor_.threads());
    if (RunsOutOfMemory(all - lacking, run)) {
      ++failures;
      ASSERT_TRUE(values() == before) << lacking << " allocations before the end";
      run();
    }
    ASSERT_TRUE(values() == after) << lacking << " allocations before the end";
  }
  EXPECT_GT(failures, 10);
}

}  // namespace
}  // namespace oarlock
