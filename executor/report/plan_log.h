// What the log says of plans.
#pragma once

#include <span>
#include <string>

#include "executor/planning/plan.h"
#include "framework/log.h"

namespace oarlock {

// Why none of the cached plans, which come most recent first, serves this key.
std::string WhyNoPlan(const PlanKey& key, std::span<const std::shared_ptr<const Plan>> cached);

// A line for the plan, and one for each instruction that falls back to a slow kernel.
void LogPlan(const Plan& plan, const std::string& reason, const Stopwatch& stopwatch);

}  // namespace oarlock
