// Rounds to float16 or bfloat16, and gives the result as a float32. It is the cast of an ONNX
// model, whose arithmetic stays in float32.
#include "framework/float_conversion.h"
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value RoundToNarrow(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const DType format = attrs.Type("format");
  Require(IsShortFloat(format), "it rounds to float16 or bfloat16, not to ", format);
  return Cast(Cast(x, format), DType::kFloat32);
}

// The two casts would round the gradient too, and lose a small one.
const Registered kNarrow =
    Composite("narrow", RoundToNarrow)
        .Attr("format", "float16")
        .Gradient([](const Forward& op, Value dy) { return Cast(dy, op.input().dtype()); });

}  // namespace
}  // namespace oarlock
