// Finds the ops of a program whose weights are worth quantising.
#pragma once

#include <cstdint>
#include <vector>

#include "executor/quantizer/editing.h"
#include "framework/program.h"

namespace oarlock::quantizer {

// Constant weights, as a matrix that has a row or a column for each channel of the layer's output,
// or for each entry of a table.
struct WeightMatrix {
  Tensor elements;
  int channel_axis = 0;

  int64_t channels() const { return elements.shape()[channel_axis]; }
  int64_t depth() const { return elements.shape()[1 - channel_axis]; }
};

struct Layer {
  enum class Kind : uint8_t {
    kProduct,      // A matmul whose right operand is a matrix of weights.
    kConvolution,  // Over one or two axes.
    kLookup,       // Of rows of a table.
    kOther,        // Any other product or convolution. Only its weights can be quantised.
  };

  Kind kind;
  Site site;
  int input;  // The position of the weights among the op's inputs.
  WeightMatrix weights;
};

// The layers of all blocks. The program's weights must be constants. Recurrent cells are first
// written out as their products.
std::vector<Layer> FindLayers(Program& program);

}  // namespace oarlock::quantizer
