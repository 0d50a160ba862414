// What runs a predictor's model.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "framework/tensor.h"

namespace oarlock {
class Profiler;
}

namespace oarlock::inference {

// One thread at a time may use a back end. Clones share the weights, run at the same time, and may
// outlive the one that they were cloned from.
class Backend {
 public:
  virtual ~Backend() = default;

  // Inputs and outputs are in the order of the model's feeds and fetches. The inputs have been
  // checked against it, but for the width of floats (float_conversion.h), and are read where they
  // lie. The outputs own their memory, which is where the back end wrote them. `profiler` may be
  // null, and only the native back end records in it.
  virtual std::vector<Tensor> Run(std::span<const Tensor> inputs, Profiler* profiler) = 0;
  // Any thread may call this, during a run too.
  virtual std::unique_ptr<Backend> Clone() const = 0;
  // Gives back what it holds only to make the next run quicker.
  virtual void Shrink() {}
};

}  // namespace oarlock::inference
