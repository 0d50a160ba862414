#include "executor/report/plan_log.h"

#include <algorithm>

#include "framework/program/printable.h"

namespace oarlock {
namespace {

// Says how two keys with the same program and fetch list differ.
std::string Difference(const PlanKey& key, const PlanKey& old) {
  for (size_t i = 0; i < key.spec.feed_shapes.size(); ++i) {
    if (key.spec.feed_shapes[i] == old.spec.feed_shapes[i]) continue;
    return Str("the feed '", Printable(key.pruned->analysis.feeds()[i]->name),
               "' has the new shape ", key.spec.feed_shapes[i]);
  }
  if (key.strategy != old.strategy) return "the strategy is new";
  if (key.spec.target != old.spec.target || key.spec.check_finite != old.spec.check_finite)
    return "a flag has changed";
  if (key.spec.keeps_zeros != old.spec.keeps_zeros)
    return key.spec.keeps_zeros ? "a label is ignored" : "no label is ignored";
  return "its plan had left the cache";
}

void LogFallbacks(const BlockPlan& block) {
  for (const Instruction& instruction : block.instructions) {
    const Compiled& compiled = *instruction.compiled;
    if (const char* fallback = instruction.kernel->needs().fallback) {
      LogLine(LogLevel::kInfo, compiled.label, " falls back to ", fallback,
              compiled.sources.empty()
                  ? ""
                  : Str(", for ", Printable(compiled.sources.front()->source)));
    }
    if (compiled.kind == Group::Kind::kDynamic) continue;  // Its blocks are plans of their own.
    for (const BlockPlan* inner : instruction.blocks) LogFallbacks(*inner);
  }
}

}  // namespace

std::string WhyNoPlan(const PlanKey& key, std::span<const std::shared_ptr<const Plan>> cached) {
  if (key.previous_stage != 0) return "a size that depends on data is new";
  if (key.closure != nullptr) return "a block of a cond or a while has new shapes";
  bool has_program = false;
  for (const auto& plan : cached) {
    const PlanKey& old = plan->key();
    if (old.closure != nullptr) continue;
    if (old.pruned == key.pruned) return Difference(key, old);
    has_program |= old.pruned->version == key.pruned->version;
  }
  return has_program ? "the fetch list is new" : "the program is new or has changed";
}

void LogPlan(const Plan& plan, const std::string& reason, const Stopwatch& stopwatch) {
  if (!IsLogged(LogLevel::kInfo)) return;
  const BlockPlan& root = plan.root().plan();
  LogLine(LogLevel::kInfo, "made a plan of ", root.instructions.size(), " instructions and ",
          plan.peak_bytes(), " bytes in ", stopwatch.Elapsed(), ", since ", reason);
  LogFallbacks(root);
}

}  // namespace oarlock
