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

// Saved programs hold positions in this list, so a new type goes last.
inline constexpr std::array kDTypes = {DType::kBool,    DType::kInt32,   DType::kInt64,
                                       DType::kFloat32, DType::kFloat64, DType::kUInt8};

// The table of types. It returns `visit(T{}, name)`, where T is the C++ type of an element and the
// name is NumPy's. All else here follows from it. No switch on a type has a default, so the
// compiler lists each place that a new type must be added to.
template <class Visit>
constexpr decltype(auto) VisitTypeAndName(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(bool{}, "bool");
    case DType::kInt32:
      return visit(int32_t{}, "int32");
    case DType::kInt64:
      return visit(int64_t{}, "int64");
    case DType::kFloat32:
      return visit(float{}, "float32");
    case DType::kFloat64:
      return visit(double{}, "float64");
    case DType::kUInt8:
      return visit(uint8_t{}, "uint8");
  }
  __builtin_unreachable();
}

// Returns `visit(T{})`.
template <class Visit>
constexpr decltype(auto) VisitDType(DType dtype, const Visit& visit) {
  return VisitTypeAndName(
      dtype, [&](auto zero, std::string_view) -> decltype(auto) { return visit(zero); });
}

[[noreturn]] void FailForNonFloat(DType dtype);

// As VisitDType, for code that takes only floats.
template <class Visit>
constexpr decltype(auto) VisitFloat(DType dtype, const Visit& visit) {
  return VisitDType(dtype, [&]<class T>(T zero) -> decltype(visit(float{})) {
    if constexpr (std::is_floating_point_v<T>) {
      return visit(zero);
    } else {
      FailForNonFloat(dtype);
    }
  });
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
constexpr bool IsFloat(DType dtype) {
  return VisitDType(dtype, []<class T>(T) { return std::is_floating_point_v<T>; });
}
constexpr bool IsInteger(DType dtype) {
  return VisitDType(dtype,
                    []<class T>(T) { return std::is_integral_v<T> && !std::is_same_v<T, bool>; });
}
constexpr std::string_view Name(DType dtype) {
  return VisitTypeAndName(dtype, [](auto, std::string_view name) { return name; });
}

DType DTypeNamed(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace oarlock
