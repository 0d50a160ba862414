// How a program is to be run.
#pragma once

#include "framework/flags.h"

namespace oarlock {

struct BuildStrategy {
  // One instruction at a time, in program order, in step blocks too. A kernel may still use
  // threads.
  bool force_sequential_run = CurrentFlags().new_executor_sequential_run;
  // The compiler's optimisations.
  bool enable_fusion = true;

  bool operator==(const BuildStrategy&) const = default;
};

}  // namespace oarlock
