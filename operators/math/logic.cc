// Comparing, operating on bits, choosing, converting and copying.
#include <cstring>

#include "operators/convert.h"
#include "operators/math/elementwise.h"
#include "operators/math/shift.h"

namespace oarlock {
namespace {

using enum Accepts;

const Registered kEqual =
    Binary<kAny, true>(ElementwiseOp::kEqual, [](auto a, auto b) { return a == b; });
const Registered kNotEqual =
    Binary<kAny, true>(ElementwiseOp::kNotEqual, [](auto a, auto b) { return a != b; });
const Registered kLess =
    Binary<kAny, true>(ElementwiseOp::kLess, [](auto a, auto b) { return a < b; });
const Registered kLessEqual =
    Binary<kAny, true>(ElementwiseOp::kLessEqual, [](auto a, auto b) { return a <= b; });

const Registered kAnd =
    Binary<kBools>(ElementwiseOp::kLogicalAnd, [](bool a, bool b) { return a && b; });
const Registered kOr =
    Binary<kBools>(ElementwiseOp::kLogicalOr, [](bool a, bool b) { return a || b; });
const Registered kNot = Unary<kBools>(ElementwiseOp::kLogicalNot, [](bool x) { return !x; });

const Registered kBitwiseAnd =
    Binary<kIntegers>(ElementwiseOp::kBitwiseAnd, [](auto a, auto b) { return a & b; });
const Registered kBitwiseOr =
    Binary<kIntegers>(ElementwiseOp::kBitwiseOr, [](auto a, auto b) { return a | b; });
const Registered kBitwiseXor =
    Binary<kIntegers>(ElementwiseOp::kBitwiseXor, [](auto a, auto b) { return a ^ b; });
const Registered kShiftLeft =
    Binary<kIntegers>(ElementwiseOp::kShiftLeft, [](auto a, auto b) { return ShiftLeft(a, b); });
const Registered kShiftRight =
    Binary<kIntegers>(ElementwiseOp::kShiftRight, [](auto a, auto b) { return ShiftRight(a, b); });

ValueInfo WhereType(Inputs in, const Attrs&) {
  RequireType(in[0].dtype() == DType::kBool, "the condition must be bool");
  return {{CommonType(in.subspan(1), kAny), BroadcastAll(in)}};
}

void WhereReference(Arrays in, const DenseArray& out, const Attrs&) {
  VisitDType(out.dtype, [&]<class T>(T) {
    AsVector<T>(out) = AsVector<bool>(in[0]).select(AsVector<T>(in[1]), AsVector<T>(in[2]));
  });
}

const Registered kWhere =
    Elementwise(ElementwiseOp::kWhere, 3, WhereType)
        .Reference(WhereReference)
        .Gradient(Unbroadcast([](const Forward& op, Value dy, int input) {
          return input == 1 ? Where(op.input(0), dy, 0) : Where(op.input(0), 0, dy);
        }))
        .Traits(kBounded)
        .Masks();

ValueInfo CastType(Inputs in, const Attrs& attrs) { return {{attrs.Type("dtype"), in[0].shape()}}; }

void CastReference(Arrays in, const DenseArray& out, const Attrs&) {
  VisitAnyDType(in[0].dtype, [&]<class From>(From) {
    VisitAnyDType(out.dtype, [&]<class To>(To) {
      if constexpr (IsDirectCast(DTypeOf<From>(), DTypeOf<To>())) {
        for (int64_t i = 0; i < out.size; ++i)
          out.data<To>()[i] = Convert<To>(in[0].data<From>()[i]);
      }
    });
  });
}

const Registered kCast =
    Elementwise(ElementwiseOp::kCast, 1, CastType)
        .Attr("dtype", TypeAttr(DType::kFloat32))
        .Reference(CastReference)
        .Gradient([](const Forward& op, Value dy) { return Cast(dy, op.input().dtype()); })
        .Traits(kBounded);

// The compiler and the planner insert this op where elements have to be copied.
const Registered kCopy =
    Elementwise(ElementwiseOp::kCopy, 1,
                [](Inputs in, const Attrs&) { return ValueInfo{TensorType(in[0].info())}; })
        .Reference([](Arrays in, const DenseArray& out, const Attrs&) {
          std::memmove(out.bytes, in[0].bytes, out.size * ItemSize(out.dtype));
        })
        .Gradient([](const Forward&, Value dy) { return dy; })
        .Traits(kBounded | kTakesStorageTypes);

}  // namespace
}  // namespace oarlock
