#include "operators/lanes/tracing.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "operators/lanes/elementary-inl.h"

namespace oarlock {
namespace traced {

// A symbolic vector or mask. The templates find the functions below by their arguments' types, as
// they do Highway's.
struct Lane {
  const LaneWriter* writer = nullptr;
  int value = kNoValue;
};

template <class Element>
struct Tag {
  using T = Element;
  const LaneWriter* writer;
};

Lane Write(LaneOp op, Lane a, Lane b = {}, Lane c = {}) {
  return {a.writer, a.writer->Op(op, a.value, b.value, c.value)};
}
Lane SignBit(Lane like) { return {like.writer, like.writer->Number(-0.0)}; }
Lane Shift(LaneOp op, Lane x, int bits) {
  const LaneWriter& writer = *x.writer;
  return {&writer, writer.builder.Add(
                       {op, writer.dtype, writer.bytes, {x.value, kNoValue, kNoValue}, bits})};
}

template <class T>
Lane Set(Tag<T> d, std::type_identity_t<T> number) {
  return {d.writer, d.writer->Bits(std::bit_cast<hwy::MakeUnsigned<T>>(number))};
}
template <class T>
Lane Zero(Tag<T> d) {
  return Set(d, 0);
}

// clang-format off
Lane operator+(Lane a, Lane b) { return Write(LaneOp::kAdd, a, b); }
Lane operator-(Lane a, Lane b) { return Write(LaneOp::kSubtract, a, b); }
Lane operator*(Lane a, Lane b) { return Write(LaneOp::kMultiply, a, b); }
Lane operator/(Lane a, Lane b) { return Write(LaneOp::kDivide, a, b); }
Lane MulAdd(Lane a, Lane b, Lane c) { return Write(LaneOp::kMulAdd, a, b, c); }
Lane NegMulAdd(Lane a, Lane b, Lane c) { return Write(LaneOp::kNegMulAdd, a, b, c); }
Lane Sqrt(Lane x) { return Write(LaneOp::kSqrt, x); }
Lane Floor(Lane x) { return Write(LaneOp::kFloor, x); }
Lane AtMost(Lane x, Lane limit) { return Write(LaneOp::kMinimum, limit, x); }
Lane AtLeast(Lane x, Lane limit) { return Write(LaneOp::kMaximum, limit, x); }
Lane And(Lane a, Lane b) { return Write(LaneOp::kAnd, a, b); }
Lane AndNot(Lane a, Lane b) { return Write(LaneOp::kAndNot, a, b); }
Lane Or(Lane a, Lane b) { return Write(LaneOp::kOr, a, b); }
Lane Xor(Lane a, Lane b) { return Write(LaneOp::kXor, a, b); }
Lane Not(Lane mask) { return {mask.writer, mask.writer->Not(mask.value)}; }
Lane Abs(Lane x) { return And(x, {x.writer, x.writer->Bits(~uint64_t{0} >> (65 - 8 * ItemSize(x.writer->dtype)))}); }
Lane Neg(Lane x) { return Xor(x, SignBit(x)); }
Lane Eq(Lane a, Lane b) { return Write(LaneOp::kEqual, a, b); }
Lane Lt(Lane a, Lane b) { return Write(LaneOp::kLess, a, b); }
Lane Gt(Lane a, Lane b) { return Lt(b, a); }
Lane IfThenElse(Lane mask, Lane a, Lane b) { return Write(LaneOp::kSelect, mask, a, b); }
Lane IfThenElseZero(Lane mask, Lane a) { return And(mask, a); }
Lane IfThenZeroElse(Lane mask, Lane b) { return AndNot(mask, b); }
template <int kBits, class T> Lane ShiftBitsLeft(Tag<T>, Lane x) { return Shift(LaneOp::kShiftLeft, x, kBits); }
template <int kBits, class T> Lane ShiftBitsRight(Tag<T>, Lane x) { return Shift(LaneOp::kShiftRight, x, kBits); }
template <class T> Lane FusedMulAdd(Tag<T>, Lane a, Lane b, Lane c) { return MulAdd(a, b, c); }
// clang-format on

template <class T>
Lane AddBits(Tag<T> d, Lane a, Lane b) {
  const LaneWriter integers{d.writer->builder, DTypeOf<hwy::MakeSigned<T>>(), d.writer->bytes};
  return {d.writer, integers.Op(LaneOp::kAdd, a.value, b.value)};
}

template <class T>
Lane WhereRare(Tag<T>, Lane rare, Lane usual, RareFunction, Lane, Lane) {
  Write(LaneOp::kGuard, rare);
  return usual;
}

template <class Op, class... Lanes>
Lane OnFloats(Lane x, Lanes... more) {
  return VisitFloat(x.writer->dtype,
                    [&]<class T>(T) { return Op::Apply(Tag<T>{x.writer}, x, more...); });
}

Lane Apply(ElementwiseOp op, DType input, DType output, Lane a, Lane b, Lane c) {
  using enum ElementwiseOp;
  using namespace cpu::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)
  const Lane zero = {a.writer, a.writer->Bits(0)};
  const bool floats = IsFloat(input);
  // clang-format off
  switch (op) {
    case kCopy: return a;
    case kCast: return output == DType::kBool ? Not(Eq(a, zero)) : And(a, {a.writer, a.writer->Number(1)});
    case kWhere: return IfThenElse(a, b, c);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kMaskedMultiply: return IfThenZeroElse(Eq(a, zero), a * b);
    case kMaskedDivide: return IfThenZeroElse(Eq(a, zero), a / b);
    case kRemainder: return OnFloats<RemainderOp>(a, b);
    case kPower: return OnFloats<PowerOp>(a, b);
    case kMaximum: return floats ? IfThenElse(Eq(a, a), AtLeast(b, a), a) : IfThenElse(Gt(a, b), a, b);
    case kMinimum: return floats ? IfThenElse(Eq(a, a), AtMost(b, a), a) : IfThenElse(Lt(a, b), a, b);
    case kNegate: return floats ? Neg(a) : zero - a;
    case kAbs: return Abs(a);
    case kExp: return OnFloats<ExpOp>(a);
    case kLog: return OnFloats<LogOp>(a);
    case kSqrt: return Sqrt(a);
    case kSin: return OnFloats<SinCosOp<false>>(a);
    case kCos: return OnFloats<SinCosOp<true>>(a);
    case kTanh: return OnFloats<TanhOp>(a);
    case kSigmoid: return OnFloats<SigmoidOp>(a);
    case kErf: return OnFloats<ErfOp>(a);
    case kAtan: return OnFloats<AtanOp>(a);
    case kFloor: return OnFloats<FloorOp>(a);
    case kEqual: return Eq(a, b);
    case kNotEqual: return Not(Eq(a, b));
    case kLess: return Lt(a, b);
    case kLessEqual: return floats ? Write(LaneOp::kLessEqual, a, b) : Not(Gt(a, b));
    case kLogicalAnd: return And(a, b);
    case kLogicalOr: return Or(a, b);
    case kLogicalNot: return Not(a);
    case kBitwiseAnd: case kBitwiseOr: case kBitwiseXor: case kShiftLeft: case kShiftRight:
    case kFloorDivide: case kFoldKey: break;
  }
  // clang-format on
  return {};
}

}  // namespace traced

int LaneWriter::Number(double number) const {
  if (dtype == DType::kFloat64) return Bits(std::bit_cast<uint64_t>(number));
  if (dtype == DType::kFloat32) return Bits(std::bit_cast<uint32_t>(static_cast<float>(number)));
  return Bits(static_cast<int64_t>(number));
}

bool CanTrace(ElementwiseOp op, DType input, DType output) {
  using enum ElementwiseOp;
  const auto is_one_of = [&](std::initializer_list<ElementwiseOp> ops) {
    return std::ranges::count(ops, op) > 0;
  };
  if (input == DType::kUInt8 || output == DType::kUInt8 || IsStorageType(input) ||
      IsStorageType(output) || is_one_of({kFloorDivide, kFoldKey}))
    return false;
  if (op == kCast) return (input == DType::kBool) != (output == DType::kBool);
  if (IsFloat(input) || is_one_of({kCopy, kWhere})) return true;
  return input == DType::kBool ? is_one_of({kLogicalAnd, kLogicalOr, kLogicalNot})
                               : is_one_of({kAdd, kSubtract, kNegate, kMaximum, kMinimum, kEqual,
                                            kNotEqual, kLess, kLessEqual});
}

bool HasRareCase(ElementwiseOp op) {
  using enum ElementwiseOp;
  return op == kSin || op == kCos || op == kRemainder;
}

bool IsElementary(ElementwiseOp op) {
  using enum ElementwiseOp;
  return HasRareCase(op) || op == kExp || op == kLog || op == kTanh || op == kSigmoid ||
         op == kErf || op == kAtan || op == kPower;
}

int Trace(const LaneWriter& writer, ElementwiseOp op, DType input, DType output,
          std::span<const int> inputs) {
  const auto lane = [&](size_t i) {
    return traced::Lane{&writer, i < inputs.size() ? inputs[i] : kNoValue};
  };
  return traced::Apply(op, input, output, lane(0), lane(1), lane(2)).value;
}

bool IsCastOfWords(ElementwiseOp op, DType input, DType output) {
  const auto fits = [](DType dtype) {
    return ItemSize(dtype) == 4 || (ItemSize(dtype) == 1 && IsInteger(dtype));
  };
  return op == ElementwiseOp::kCast && fits(input) && fits(output);
}

int TraceCastOfWords(const LaneWriter& writer, DType input, DType output, int x) {
  if (IsFloat(input) == IsFloat(output)) return x;
  const auto lanes = [](DType dtype) { return IsFloat(dtype) ? dtype : DType::kInt32; };
  return writer.builder.Add({LaneOp::kConvert,
                             lanes(output),
                             writer.bytes,
                             {x, kNoValue, kNoValue},
                             static_cast<int64_t>(lanes(input))});
}

int TraceWrap(const LaneWriter& writer, DType dtype, int x) {
  if (ItemSize(dtype) > 1) return x;
  const LaneWriter words = {writer.builder, DType::kInt32, writer.bytes};
  const int low = words.Op(LaneOp::kAnd, x, words.Bits(0xFF));
  const int sign = words.Bits(0x80);
  return dtype == DType::kUInt8
             ? low
             : words.Op(LaneOp::kSubtract, words.Op(LaneOp::kXor, low, sign), sign);
}

void TraceReduction(const LaneWriter& writer, ElementwiseOp op, int x, int pointer) {
  const LaneOp combines = op == ElementwiseOp::kAdd       ? LaneOp::kAdd
                          : op == ElementwiseOp::kMaximum ? LaneOp::kMaximum
                                                          : LaneOp::kMinimum;
  writer.builder.Add({.op = LaneOp::kReduce,
                      .dtype = writer.dtype,
                      .bytes = writer.bytes,
                      .inputs = {x, writer.Number(NeutralElementOf(op)), kNoValue},
                      .immediate = static_cast<int64_t>(combines),
                      .pointer = pointer});
}

int TraceFlush(const LaneWriter& writer, int x) {
  const double least = writer.dtype == DType::kFloat32 ? std::numeric_limits<float>::min()
                                                       : std::numeric_limits<double>::min();
  const traced::Lane lane = {&writer, x};
  return IfThenElse(Lt(Abs(lane), {&writer, writer.Number(least)}), And(lane, SignBit(lane)), lane)
      .value;
}

}  // namespace oarlock
