// Type checks that operators share.
#pragma once

#include "framework/program/value.h"

namespace oarlock {

enum class Accepts : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBools };

constexpr bool IsAccepted(DType dtype, Accepts accepts) {
  switch (accepts) {
    case Accepts::kNumbers:
      return IsFloat(dtype) || IsInteger(dtype);
    case Accepts::kFloats:
      return IsFloat(dtype);
    case Accepts::kIntegers:
      return IsInteger(dtype);
    case Accepts::kBools:
      return dtype == DType::kBool;
    case Accepts::kAny:
      break;
  }
  return true;
}

inline void Check(DType dtype, Accepts accepts) {
  constexpr std::array kNeeds = {"", "numbers", "floats", "integers", "bool"};
  RequireType(IsAccepted(dtype, accepts), "it takes ", kNeeds[static_cast<int>(accepts)], ", not ",
              dtype);
}

// The one type that all of the inputs must have.
inline DType CommonType(Inputs inputs, Accepts accepts) {
  for (const Value input : inputs) {
    RequireType(input.dtype() == inputs[0].dtype(), "the types differ, so cast one");
  }
  Check(inputs[0].dtype(), accepts);
  return inputs[0].dtype();
}

}  // namespace oarlock
