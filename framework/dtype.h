// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "framework/short_floats.h"

namespace oarlock {

// The numbers are those of the ProgramDesc.
enum class DType : uint8_t {
  kBool = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kFloat16 = 4,
  kFloat32 = 5,
  kFloat64 = 6,
  kUInt8 = 20,
  kInt8 = 21,
  kBFloat16 = 22,
};

// Saved programs hold positions in this list, so a new type goes last.
inline constexpr std::array kDTypes = {
    DType::kBool,  DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64,
    DType::kUInt8, DType::kInt8,  DType::kInt16, DType::kFloat16, DType::kBFloat16};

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
    case DType::kInt8:
      return visit(int8_t{}, "int8");
    case DType::kInt16:
      return visit(int16_t{}, "int16");
    case DType::kFloat16:
      return visit(Float16{}, "float16");
    case DType::kBFloat16:
      return visit(BFloat16{}, "bfloat16");
  }
  __builtin_unreachable();
}

// Returns `visit(T{})`.
template <class Visit>
constexpr decltype(auto) VisitAnyDType(DType dtype, const Visit& visit) {
  return VisitTypeAndName(
      dtype, [&](auto zero, std::string_view) -> decltype(auto) { return visit(zero); });
}

template <class T>
using Arithmetic = std::conditional_t<
    kIsShortFloat<T>, float,
    std::conditional_t<std::is_same_v<T, int8_t> || std::is_same_v<T, int16_t>, int32_t, T>>;

[[noreturn]] void FailForStorageType(DType dtype);
[[noreturn]] void FailForNonFloat(DType dtype);

// As VisitAnyDType, for code that computes, and so never meets a storage type.
template <class Visit>
constexpr decltype(auto) VisitDType(DType dtype, const Visit& visit) {
  return VisitAnyDType(dtype, [&]<class T>(T zero) -> decltype(visit(float{})) {
    if constexpr (std::is_same_v<T, Arithmetic<T>>) {
      return visit(zero);
    } else {
      FailForStorageType(dtype);
    }
  });
}

// As VisitDType, for code that takes only float32 and float64.
template <class Visit>
constexpr decltype(auto) VisitFloat(DType dtype, const Visit& visit) {
  return VisitAnyDType(dtype, [&]<class T>(T zero) -> decltype(visit(float{})) {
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
    if (VisitAnyDType(dtype, [](auto zero) { return std::is_same_v<decltype(zero), T>; }))
      return dtype;
  }
  __builtin_unreachable();
}

constexpr int64_t ItemSize(DType dtype) {
  return VisitAnyDType(dtype, [](auto zero) { return int64_t{sizeof(zero)}; });
}
constexpr bool IsFloat(DType dtype) {
  return VisitAnyDType(dtype,
                       []<class T>(T) { return std::is_floating_point_v<T> || kIsShortFloat<T>; });
}
constexpr bool IsInteger(DType dtype) {
  return VisitAnyDType(
      dtype, []<class T>(T) { return std::is_integral_v<T> && !std::is_same_v<T, bool>; });
}
constexpr std::string_view Name(DType dtype) {
  return VisitTypeAndName(dtype, [](auto, std::string_view name) { return name; });
}

// int8, int16, float16 and bfloat16 are storage types: tensors hold them, and ops compute on them
// in int32 or float32. See program/widen.h.
constexpr DType ArithmeticType(DType dtype) {
  return VisitAnyDType(dtype, []<class T>(T) { return DTypeOf<Arithmetic<T>>(); });
}
constexpr bool IsStorageType(DType dtype) { return ArithmeticType(dtype) != dtype; }

// Whether the cast has a kernel. One to a storage type is direct from float64 too, since a step
// through float32 would round twice.
constexpr bool IsDirectCast(DType from, DType to) {
  const auto is_word = [](DType dtype) {
    return dtype == DType::kInt32 || dtype == DType::kFloat32;
  };
  if (IsStorageType(from)) return is_word(to);
  return !IsStorageType(to) || is_word(from) || from == DType::kFloat64;
}

DType DTypeNamed(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace oarlock
