#include "executor/profiler.h"

#include <set>

#include "executor/executor.h"
#include "executor/planning/plan.h"
#include "operators/control_flow/flow.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

TEST(ProfilerRows, OfASharedBlockFollowTheFirstInstructionThatHasIt) {
  Program program;
  const Value predicate = program.Data("p", {}, DType::kBool);
  const auto choose = [&](Value x) {
    return Cond(predicate, [&] { return Values{Exp(x)}; }, [&] { return Values{Tanh(x)}; })[0];
  };
  const Value y = choose(choose(program.Data("x", {3})));
  Executor executor({}, 1);
  Scope scope;
  const Feeds feeds = {{"p", Tensor::Scalar(DType::kBool, int64_t{1})},
                       {"x", Random(0).Floats({3})}};
  const auto plan = executor.PlanFor(program, scope, feeds, {VarOf(y).name});

  // The second call is given the blocks of the first. The plan is never run.
  std::vector<const Instruction*> calls;
  for (const Instruction& instruction : plan->root().plan().instructions) {
    if (!instruction.blocks.empty()) calls.push_back(&instruction);
  }
  ASSERT_EQ(calls.size(), 2U);
  const_cast<Instruction*>(calls[1])->blocks = calls[0]->blocks;

  Profiler profiler;
  profiler.BeginRun(plan, 1);
  profiler.BeginRun(plan, 1);
  size_t instructions = plan->root().plan().instructions.size();
  for (const BlockPlan* block : calls[0]->blocks) instructions += block->instructions.size();
  EXPECT_EQ(profiler.rows().size(), instructions);
  std::set<int> parents;
  for (const Profiler::Row& row : profiler.rows()) {
    if (row.position.find('.') != std::string::npos) parents.insert(std::stoi(row.position));
  }
  const auto first = static_cast<int>(calls[0] - plan->root().plan().instructions.data());
  EXPECT_EQ(parents, std::set<int>{first});
}

}  // namespace
}  // namespace oarlock
