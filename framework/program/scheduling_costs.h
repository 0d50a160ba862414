// The costs that decide how work is spread over threads. None changes a result, so they can be
// tuned freely; compare frozen_costs.h. They were measured on two Zen 3 cores unless they say
// otherwise.
#pragma once

#include <cstdint>

namespace oarlock::scheduling {

// Work below this stays on one thread. Waking a spinning worker and collecting its results costs
// about a microsecond, and moving its operands between caches several.
inline constexpr double kWorthSplittingNanoseconds = 12'000;
// More tasks than threads even out a thread that starts late or runs slowly.
inline constexpr int64_t kTasksPerThread = 4;
// Ctrl-C is noticed between tasks, so even one thread works in pieces of about this long.
inline constexpr double kLongestTaskNanoseconds = 20e6;
// The amount of work between two checks of the clock and of Ctrl-C.
inline constexpr double kNanosecondsBetweenChecks = 200'000;

// The dependency scheduler.
inline constexpr double kTaskNanoseconds = 100;      // Updating the counters of one task.
inline constexpr double kHandOverNanoseconds = 500;  // Moving a task's results to another core.
inline constexpr double kStartNanoseconds = 4000;    // Starting and joining the threads.
// The estimates are rough, so running tasks in parallel must take at most this share of the
// sequential time.
inline constexpr double kRequiredShare = 0.8;

// A plan uses threads if they save this share of its time, or this long.
inline constexpr double kLeastShareSaved = 0.25;
inline constexpr double kAlwaysWorthNanoseconds = 500'000;
// The overhead that using threads adds to each layer of a predictor, on two Zen 4 cores.
inline constexpr double kLayerNanoseconds = 15'000;

// A share of a loop's batch rows gets its own thread only if its part of a step takes at least this
// long. Below that, the gain is lost to the fixed cost of a step, which every thread pays, and to
// cache lines that two threads write.
inline constexpr double kLeastShareNanoseconds = 400;

}  // namespace oarlock::scheduling
