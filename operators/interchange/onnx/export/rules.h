// How ops become ONNX nodes. Each primitive that ONNX can express has a rule. A composite has one
// only where ONNX has the same op, which runtimes run faster, or where its lowering needs sizes.
//
// A rule may write nodes, and other ops. It writes only what ONNX Runtime has a CPU kernel for,
// wherever that costs no precision.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "operators/interchange/onnx/export/writer.h"

namespace oarlock::onnx {

// A call site: the op that a rule translates, whose inputs and attributes have been checked.
struct Site {
  Writer& writer;
  const OpDef& def;
  Inputs in;
  const Attrs& attrs;
  std::vector<ValueInfo> outputs;

  const ValueInfo& output() const { return outputs.front(); }
  // Writes a node whose output has the type of the op's.
  Value Write(std::string type, const Values& inputs, Attrs own = {}) const {
    return writer.Write(output(), std::move(type), inputs, std::move(own));
  }
};

// An op's outputs. With no value, a composite's rule leaves the op to its lowering.
struct Written {
  // NOLINTBEGIN(google-explicit-constructor)
  Written(Value value) : values(value ? Values{value} : Values{}) {}
  Written(Values values) : values(std::move(values)) {}
  // NOLINTEND(google-explicit-constructor)

  Values values;
};

using Rule = std::function<Written(const Site&)>;
using Rules = std::map<std::string_view, Rule>;

const Rule* FindRule(std::string_view op);

// The rule of a composite that has a shape rule, but whose lowering needs no sizes.
inline Written AsLowered(const Site& op) { return op.def.lowering(op.in, op.attrs); }

// One for each file of rules.
Rules ElementwiseRules();
Rules ShapeRules();
Rules IndexRules();
Rules ReductionRules();
Rules WindowRules();
Rules LayerRules();
Rules DetectionRules();
Rules QuantizedRules();
Rules RandomRules();

// Casts a type of under 32 bits to int32 or float32, since runtimes have few kernels for those.
// Others stay as they are.
Value Widened(Value x);

bool IsConstantZero(Value x);
// Shifts int8 codes, or their zero point, to uint8, for which every runtime has integer kernels.
Value AsUnsigned(Value codes);
// A "matmul" with 4-bit weights in blocks as ONNX Runtime's MatMulNBits. No value for any other.
Value ProductWithBlocks(const Site& op);

// Returns the int64 value `x`, but a run fails, with `meaning` in its error, if `bad` is true
// anywhere.
Value WithAssertion(Value x, Value bad, std::string meaning);

// Prepares `x` to be pooled. ONNX Runtime 1.20 merges a Pad into the pool's own padding, which
// counts in another way, so a padded value is written again without that node.
Value WithoutPadNode(Value x);

// ONNX's images are [batch, channels, ...]. These transpose to and from that order for an op with
// the attribute "channels_last". Two transposes in a row become one or none.
Value ToOnnxOrder(Value x, const Attrs& attrs);
Value FromOnnxOrder(Value x, const Attrs& attrs);

}  // namespace oarlock::onnx
