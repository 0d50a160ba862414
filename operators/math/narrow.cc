// Rounding to float16 and bfloat16. No tensor has those types, so the result is a float32.
#include <cmath>
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

struct NarrowFormat {
  int digits;        // The number of bits in the significand.
  int top_exponent;  // The least normal number has the exponent 1 - top_exponent.
};

NarrowFormat NarrowFormatNamed(const std::string& name) {
  Require(name == "float16" || name == "bfloat16", "it rounds to float16 or bfloat16, not to '",
          name, "'");
  return name == "float16" ? NarrowFormat{11, 15} : NarrowFormat{8, 127};
}

// Rounds to nearest, with ties to even and overflow to infinity. The rounding is done by arithmetic
// in the input's own type, so a float64 is rounded only once.
Value RoundToNarrow(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto [digits, top_exponent] = NarrowFormatNamed(attrs.String("format"));
  const int own_digits =
      VisitFloat(x.dtype(), []<class T>(T) { return std::numeric_limits<T>::digits; });
  const int dropped = own_digits - digits;
  const Value size = Abs(x);

  // Veltkamp's splitting keeps the leading digits. Large numbers are scaled down for it, so that
  // its product cannot overflow.
  const Value scale = Where(size > 1, Term(std::ldexp(1.0, -dropped - 1)).Like(x), 1);
  const Value scaled = size * scale;
  const Value spread = scaled * (std::ldexp(1.0, dropped) + 1);
  const Value normal = (spread - (spread - scaled)) / scale;

  // The ULP of `anchor` is the spacing of the narrow format's subnormal numbers, so adding and
  // subtracting it rounds to one of them.
  const double least_normal = std::ldexp(1.0, 1 - top_exponent);
  const double anchor = std::ldexp(least_normal, dropped);
  const Value rounded = Where(size < least_normal, size + anchor - anchor, normal);

  const double overflows = std::ldexp(2 - std::ldexp(1.0, -digits), top_exponent);
  return Cast(Where(size >= overflows, std::numeric_limits<double>::infinity(), rounded) *
                  Call("sign", {x}),
              DType::kFloat32);
}

// The gradient passes through, as it does through any cast between floats.
const Registered kNarrow =
    Composite("narrow", RoundToNarrow)
        .Attr("format", "float16")
        .Gradient([](const Forward& op, Value dy) { return Cast(dy, op.input().dtype()); });

}  // namespace
}  // namespace oarlock
