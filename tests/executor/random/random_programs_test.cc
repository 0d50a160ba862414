// The executor's contracts, held against random programs.
#include <algorithm>
#include <map>

#include "executor/explain.h"
#include "executor/profiler.h"
#include "framework/random_state.h"
#include "operators/cpu/simd/vector_library.h"
#include "tests/executor/random/random_program.h"

namespace oarlock {
namespace {

constexpr int kPrograms = 24;

// By name: the fetches of each run, and the persistables after the last.
using Results = std::map<std::string, Tensor>;

Results Train(const RandomProgram& program, Executor& executor, const BuildStrategy& strategy,
              int runs = 2) {
  Scope scope;
  Seed(0, scope);
  executor.Run(program.startup, scope, {}, {},
               {{strategy.force_sequential_run, strategy.enable_fusion}});
  Results results;
  for (int run = 0; run < runs; ++run) {
    const auto values =
        executor.Run(program.main, scope, program.feeds, program.fetches, {strategy});
    for (size_t i = 0; i < values.size(); ++i)
      results[Str(program.fetches[i], " of run ", run)] = values[i];
  }
  for (const std::string& name : scope.Names()) results[name] = scope.Find(name);
  return results;
}

void ExpectSameBytes(const Results& results, const Results& expected) {
  ASSERT_EQ(results.size(), expected.size());
  for (const auto& [name, value] : expected) ASSERT_TRUE(results.at(name) == value) << name;
}

// For programs in float64.
void ExpectClose(const Results& results, const Results& all_expected) {
  for (const auto& [name, expected] : all_expected) {
    const Tensor& value = results.at(name);
    ASSERT_EQ(value.type(), expected.type()) << name;
    if (value.dtype() != DType::kFloat64) {
      ASSERT_TRUE(value == expected) << name;
      continue;
    }
    const auto close = [](double a, double b) { return std::abs(a - b) < 1e-8; };
    ASSERT_TRUE(std::ranges::equal(value.elements<double>(), expected.elements<double>(), close))
        << name;
  }
}

DType RandomDType(Random& random) { return random.OneIn(4) ? DType::kFloat64 : DType::kFloat32; }

// The parameter is enable_fusion.
class RandomPrograms : public testing::TestWithParam<bool> {
 protected:
  static BuildStrategy Strategy(bool sequential) {
    BuildStrategy strategy;
    strategy.force_sequential_run = sequential;
    strategy.enable_fusion = GetParam();
    return strategy;
  }
};

INSTANTIATE_TEST_SUITE_P(, RandomPrograms, testing::Bool(),
                         [](const auto& info) { return info.param ? "Fused" : "Unfused"; });

TEST_P(RandomPrograms, GiveTheSameBytesWithAnySchedulerAndThreads) {
  Executor one({}, 1);
  Executor two({}, 2);
  Executor seven({}, 7);
  int side_by_side = 0;
  ForSeeds(kPrograms, [&](Random& random) {
    const RandomProgram program(random, RandomDType(random));
    const Results expected = Train(program, one, Strategy(true));
    for (Executor* executor : {&one, &two, &seven}) {
      for (const bool sequential : {true, false}) {
        SCOPED_TRACE(Str(executor->threads(), " threads, force_sequential_run=", sequential));
        ExpectSameBytes(Train(program, *executor, Strategy(sequential)), expected);
      }
    }
    Scope scope;
    seven.Run(program.startup, scope);
    const auto plan =
        seven.PlanFor(program.main, scope, program.feeds, program.fetches, Strategy(false));
    side_by_side += Explain(*plan).side_by_side ? 1 : 0;
  });
  EXPECT_GT(side_by_side, 0) << "no program used the dependency scheduler";
}

TEST_P(RandomPrograms, GiveTheSameBytesWithAvx2AndAvx512) {
  const IsaGuard best("auto");
  if (cpu::LibraryFor(CurrentFlags().isa()).isa != "avx512")
    GTEST_SKIP() << "this CPU has no AVX-512";
  Executor executor({}, 2);
  ForSeeds(kPrograms, [&](Random& random) {
    const RandomProgram program(random, RandomDType(random));
    const Results expected = Train(program, executor, Strategy(false));
    const IsaGuard narrow("avx2");
    ASSERT_EQ(cpu::LibraryFor(CurrentFlags().isa()).isa, "avx2");
    ExpectSameBytes(Train(program, executor, Strategy(false)), expected);
  });
}

TEST_P(RandomPrograms, AgreeWithUnfusedReferenceKernels) {
  Executor executor({}, 2);
  ForSeeds(kPrograms, [&](Random& random) {
    const RandomProgram program(random, DType::kFloat64);
    const Results results = Train(program, executor, Strategy(false), 1);
    const IsaGuard reference("reference");
    const BuildStrategy plain = {.force_sequential_run = true, .enable_fusion = false};
    ExpectClose(results, Train(program, executor, plain, 1));
  });
}

// The smallest budget leaves one thread of the seven, and the others something in between.
TEST_P(RandomPrograms, RecomputeTheSameValuesWithinTheirBudget) {
  Executor executor({}, 7);
  int recomputing = 0;
  ForSeeds(kPrograms / 3, [&](Random& random) {
    const RandomProgram program(random, DType::kFloat64);
    BuildStrategy strategy = Strategy(false);
    const auto plan = [&] {
      Scope scope;
      return Explain(
          *executor.PlanFor(program.main, scope, program.feeds, program.fetches, strategy));
    };
    const Results expected = Train(program, executor, strategy, 1);
    for (const Recompute policy : {Recompute::kMirror, Recompute::kEcho}) {
      strategy.recompute = policy;
      ExpectSameBytes(Train(program, executor, strategy, 1), expected);
      recomputing += plan().recomputed.empty() ? 0 : 1;
    }
    strategy.memory_budget = 0;
    const std::string refusal = ErrorOf(plan).what();
    strategy.memory_budget =
        std::stoll(refusal.substr(refusal.find(" is ") + 4)) * random.Int(4, 6) / 4;
    EXPECT_LE(plan().peak_bytes, strategy.memory_budget);
    ExpectClose(Train(program, executor, strategy, 1), expected);
  });
  EXPECT_GT(recomputing, 0);
}

// "3.1" is instruction 1 of the block "3.".
std::pair<std::string, int> BlockAndIndex(const std::string& position) {
  const size_t cut = position.rfind('.') + 1;
  return {position.substr(0, cut), std::stoi(position.substr(cut))};
}

TEST_P(RandomPrograms, RunOneInstructionAtATimeInOrderWhenSequential) {
  Executor executor({}, 7);
  int nested_events = 0;
  ForSeeds(kPrograms, [&](Random& random) {
    const RandomProgram program(random, DType::kFloat32);
    Scope scope;
    executor.Run(program.startup, scope);
    Profiler profiler;
    executor.Run(program.main, scope, program.feeds, program.fetches,
                 {.strategy = Strategy(true), .profiler = &profiler});
    const std::vector<Profiler::Row> rows = profiler.rows();
    std::map<std::string, int> sizes;
    for (const Profiler::Row& row : rows) ++sizes[BlockAndIndex(row.position).first];

    // Only a fused loop may run its block on several threads, each for rows of its own.
    struct Progress {
      int done = 0;
      int64_t end = 0;
    };
    std::map<std::pair<std::string, int>, Progress> lanes;
    for (const Profiler::Event& event : profiler.events()) {
      const auto [block, index] = BlockAndIndex(rows[event.row].position);
      Progress& lane = lanes[{block, GetParam() && !block.empty() ? event.thread : 0}];
      ASSERT_EQ(index, lane.done++ % sizes[block]) << "in the block '" << block << "'";
      ASSERT_GE(event.start, lane.end) << rows[event.row].position;
      lane.end = event.start + event.duration;
      nested_events += std::ranges::count(block, '.') > 1 ? 1 : 0;
    }
    EXPECT_EQ((lanes[{"", 0}].done), sizes[""]);
  });
  EXPECT_GT(nested_events, 0) << "no program had a loop inside a loop";
}

}  // namespace
}  // namespace oarlock
