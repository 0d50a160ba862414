// Writes the quantised form of a layer just before its op, which stays as it is.
//
// With 8 bits, a product gives each row of its input a range of its own. That is more accurate than
// one range for the tensor, and a row's result does not depend on its batch:
//
//   y = matmul(x, w)     =>    low = min(x, -1); step = (max(x, -1) - low) / 255
//                              sums = integer_matmul(quantize((x - low) / step), codes)
//                              y = sums * scales * step + low * sum(w, 0)
//
// With 4 bits, the op reads `dequantize_blocks` in place of its weights, and computes in float.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "executor/quantizer/layers.h"
#include "framework/passes/def_use.h"
#include "framework/program.h"

namespace oarlock::quantizer {

// The least and the greatest number of a layer's input.
struct Range {
  float low = 0;
  float high = 0;
};

class LayerWriter {
 public:
  LayerWriter(Program& program, int bits) : program_(program), bits_(bits), def_use_(program) {}

  // Whether Write has a use for the range of this layer's input.
  bool TakesRange(const Layer& layer) const {
    return bits_ == 8 && layer.kind == Layer::Kind::kConvolution;
  }
  // Returns what stands for the op's output. Without a range, each image is given its own.
  Value Write(const Layer& layer, const std::optional<Range>& range);

 private:
  struct ByteWeights {
    Value codes;
    Value scales;
    Value sums;
  };
  // x is close to low + codes * step.
  struct ByteRows {
    Value codes;
    Value low;
    Value step;
  };
  using WeightsKey = std::tuple<const std::byte*, int64_t, int>;

  static WeightsKey KeyOf(const WeightMatrix& weights);
  ByteWeights BytesOf(const WeightMatrix& weights);
  Value BlocksOf(const WeightMatrix& weights);
  ByteRows RowsOf(const Site& site);

  Value Operand(const Layer& layer, int input);
  Value Repeat(const Layer& layer, Value weights);
  Value IntegerProduct(const Layer& layer, const ByteWeights& weights);
  Value IntegerConvolution(const Layer& layer, const ByteWeights& weights,
                           const std::optional<Range>& range);
  Value ByteLookup(const Layer& layer, const ByteWeights& weights);
  Value FloatLayer(const Layer& layer, Value rows);

  Program& program_;
  int bits_;
  DefUse def_use_;
  // Layers that share their weights or their input share the codes too.
  std::map<WeightsKey, ByteWeights> bytes_;
  std::map<WeightsKey, Value> blocks_;
  std::map<std::pair<const Block*, const Var*>, ByteRows> rows_;
};

}  // namespace oarlock::quantizer
