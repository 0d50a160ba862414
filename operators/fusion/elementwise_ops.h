// The elementwise primitives: all that a fused kernel can compute, on any device.
//
// Each back end and the exporter has one switch on these, without a default. So to add one, add it
// here and define it in operators/math/, and the compiler lists what else needs it.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace oarlock {

enum class ElementwiseOp : uint8_t {
  kCopy,
  kCast,
  kWhere,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaskedMultiply,
  kMaskedDivide,
  kFloorDivide,
  kRemainder,
  kPower,
  kMaximum,
  kMinimum,
  kNegate,
  kAbs,
  kExp,
  kLog,
  kSqrt,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
  kErf,
  kAtan,
  kFloor,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kLogicalAnd,
  kLogicalOr,
  kLogicalNot,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kShiftLeft,
  kShiftRight,
  kFoldKey,
};

// The op's name as it is stored in programs.
constexpr std::string_view Name(ElementwiseOp op) {
  using enum ElementwiseOp;
  // clang-format off
  switch (op) {
    case kCopy: return "copy";
    case kCast: return "cast";
    case kWhere: return "where";
    case kAdd: return "add";
    case kSubtract: return "subtract";
    case kMultiply: return "multiply";
    case kDivide: return "divide";
    case kMaskedMultiply: return "masked_multiply";
    case kMaskedDivide: return "masked_divide";
    case kFloorDivide: return "floor_divide";
    case kRemainder: return "remainder";
    case kPower: return "power";
    case kMaximum: return "maximum";
    case kMinimum: return "minimum";
    case kNegate: return "negate";
    case kAbs: return "abs";
    case kExp: return "exp";
    case kLog: return "log";
    case kSqrt: return "sqrt";
    case kSin: return "sin";
    case kCos: return "cos";
    case kTanh: return "tanh";
    case kSigmoid: return "sigmoid";
    case kErf: return "erf";
    case kAtan: return "atan";
    case kFloor: return "floor";
    case kEqual: return "equal";
    case kNotEqual: return "not_equal";
    case kLess: return "less";
    case kLessEqual: return "less_equal";
    case kLogicalAnd: return "logical_and";
    case kLogicalOr: return "logical_or";
    case kLogicalNot: return "logical_not";
    case kBitwiseAnd: return "bitwise_and";
    case kBitwiseOr: return "bitwise_or";
    case kBitwiseXor: return "bitwise_xor";
    case kShiftLeft: return "shift_left";
    case kShiftRight: return "shift_right";
    case kFoldKey: return "fold_key";
  }
  // clang-format on
  __builtin_unreachable();
}

// For the op of a reduction: the number that leaves any other unchanged, the sign of a zero too.
constexpr double NeutralElementOf(ElementwiseOp op) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return op == ElementwiseOp::kAdd ? -0.0 : op == ElementwiseOp::kMaximum ? -kInfinity : kInfinity;
}

}  // namespace oarlock
