// Runs a model on our own executor.
#pragma once

#include <memory>

#include "executor/predictor/backend.h"
#include "framework/model.h"

namespace oarlock::inference {

struct NativeOptions {
  int threads = 0;       // As for Executor.
  bool optimize = true;  // Folding and fusion.
  Place place = {};
};

// It takes the model over, so that a weight which it replaces can be freed. Where the caller still
// shares a value, that must not change from now on. Each clone has its own copy of the values that
// runs write, and starts from the model's.
std::unique_ptr<Backend> MakeNativeBackend(Model model, const NativeOptions& options);

}  // namespace oarlock::inference
