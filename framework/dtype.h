// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace oarlock {

// The numbers are those of the ProgramDesc.
enum class DType : uint8_t {
  kBool = 0,
  kInt32 = 2,
  kInt64 = 3,
  kFloat32 = 5,
  kFloat64 = 6,
  kUInt8 = 20,
};

inline constexpr std::array kDTypes = {DType::kBool,    DType::kInt32,   DType::kInt64,
                                       DType::kFloat32, DType::kFloat64, DType::kUInt8};

// Returns `visit(T{})`, where T is the C++ type of an element.
template <class Visit>
constexpr decltype(auto) VisitDType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(bool{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kUInt8:
      return visit(uint8_t{});
    default:
      return visit(float{});
  }
}

// As VisitDType, for a type that is known to be floating point.
template <class Visit>
constexpr decltype(auto) VisitFloat(DType dtype, const Visit& visit) {
  return dtype == DType::kFloat64 ? visit(double{}) : visit(float{});
}

template <class T>
constexpr DType DTypeOf() {
  for (const DType dtype : kDTypes) {
    if (VisitDType(dtype, [](auto zero) { return std::is_same_v<decltype(zero), T>; }))
      return dtype;
  }
  __builtin_unreachable();
}

constexpr int64_t ItemSize(DType dtype) {
  return VisitDType(dtype, [](auto zero) { return int64_t{sizeof(zero)}; });
}
constexpr bool IsFloat(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }
constexpr bool IsInteger(DType dtype) { return !IsFloat(dtype) && dtype != DType::kBool; }

// NumPy's names: "float32", "bool".
std::string_view Name(DType dtype);
DType DTypeNamed(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace oarlock
