// Quantises the weights of an inference model. docs/quantization.md describes the result.
#pragma once

#include <functional>
#include <vector>

#include "executor/executor.h"
#include "framework/model.h"

namespace oarlock::quantizer {

struct Options {
  int bits = 8;  // Or 4.
  // Typical inputs. They fix the ranges of the convolutions' inputs, and show which layers are too
  // sensitive. Layers inside a loop or a branch are not observed.
  std::vector<Feeds> samples = {};
  std::function<void()> poll = {};  // Called now and then. It throws to stop the work.
};

struct Result {
  Model model;
  int quantized_layers = 0;
  int sensitive_layers = 0;  // They stay in float.
};

// Fails if no layer can be quantised.
Result QuantizeModel(Model model, const Options& options);

}  // namespace oarlock::quantizer
