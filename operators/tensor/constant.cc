// Values that depend on no other value's elements, and plain names for values.
#include <algorithm>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/order/index_kernels.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

// These two need no kernel: a plan knows their elements, and holds them as they are.
const Registered kConstant = Primitive("constant",
                                       [](Inputs, const Attrs& attrs) {
                                         const auto& value = attrs.Get<Tensor>("value");
                                         return ValueInfo{value.type(), value};
                                       })
                                 .Arity(0)
                                 .Attr("value", Tensor::Scalar(DType::kFloat32, 0.0));

const Registered kShape = Primitive("shape", [](Inputs in, const Attrs&) {
                            Ints sizes = in[0].shape();
                            std::replace(sizes.begin(), sizes.end(), kUnknownSize, kUnknownElement);
                            const Tensor known = Tensor::Of({in[0].rank()}, sizes);
                            return ValueInfo{known.type(), known};
                          }).Traits(kTakesStorageTypes);

ValueInfo IotaType(Inputs in, const Attrs& attrs) {
  const Shape shape = ShapeFrom(in[0]);
  Require(shape.rank() == 1, "it takes one size");
  Check(attrs.Type("dtype"), Accepts::kNumbers);
  return {{attrs.Type("dtype"), shape}};
}

void IotaReference(Arrays, const DenseArray& out, const Attrs&) {
  VisitDType(out.dtype, [&]<class T>(T) {
    auto elements = AsVector<T>(out);
    elements =
        decltype(elements)::NullaryExpr(out.size, [](int64_t i) { return static_cast<T>(i); });
  });
}

const Registered kIota = Primitive("iota", IotaType)
                             .Attr("dtype", TypeAttr(DType::kInt64))
                             .SizeInput(0)
                             .Reference(IotaReference)
                             .Kernel(Device::kCpu, cpu::MakeIotaKernel)
                             .Traits(kBounded);

template <int kFill>
Value FilledLike(Value x, const Attrs&) {
  return Call("expand_as", {Term(kFill).Like(x), x});
}

const Registered kZerosLike = Composite("zeros_like", FilledLike<0>).NoGradient().Traits(kBounded);
const Registered kOnesLike = Composite("ones_like", FilledLike<1>).NoGradient().Traits(kBounded);

// A plan is in single-assignment form, so neither `assign` nor `stop_gradient` moves any data.
Value Same(Value x, const Attrs&) { return x; }

const Registered kAssign = Composite("assign", Same).Traits(kBounded | kTakesStorageTypes);
const Registered kStopGradient = Composite("stop_gradient", Same).NoGradient().Traits(kBounded);

}  // namespace
}  // namespace oarlock
