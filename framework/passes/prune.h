// Dead-code elimination on a program: keeps only the ops that a run needs. With y as the only
// fetch:
//
//   h = tanh(x)                h = tanh(x)
//   y = h * w          =>      y = h * w
//   loss = mean(y)
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/program.h"

namespace oarlock {

struct PruneOptions {
  std::vector<std::string> fetches;
  // Variables that become data, so that the ops that computed them are no longer needed.
  std::vector<std::string> cuts = {};
  // Whether to keep ops that write persistables or have effects, even if no fetch needs them.
  bool keep_writes = true;
  // Whether a `while` keeps its history of states, for a gradient that may be appended later.
  bool keep_histories = false;
};

// Keeps the fetches, the writes to persistables, the ops with effects and what these read, in step
// blocks too. The result holds only variables that it uses, so its data are the feeds it requires.
std::unique_ptr<Program> Prune(const Program& program, const PruneOptions& options);

}  // namespace oarlock
