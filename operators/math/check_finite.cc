// The op that FLAGS_check_nan_inf inserts after each op. It fails on NaN or an infinity, and
// otherwise returns true.
//
// Its inputs are the result to check, followed by the float inputs of the checked op. Minus
// infinity is allowed if one of those inputs holds an infinity too, since it then comes from a
// constant or a feed, as in a mask.
#include <algorithm>
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/order/index_kernels.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo VerdictType(Inputs in, const Attrs&) {
  for (const Value x : in) Check(x.dtype(), Accepts::kFloats);
  return {{DType::kBool, {}}};
}

bool HoldsInfinity(const DenseArray& x) {
  return VisitFloat(x.dtype, [&]<class T>(T) { return AsVector<T>(x).isInf().any(); });
}

void CheckFinite(Arrays in, const DenseArray& out, const Attrs& attrs) {
  VisitFloat(in[0].dtype, [&]<class T>(T) {
    const auto elements = AsVector<T>(in[0]);
    if (elements.isFinite().all()) return;
    if ((elements < std::numeric_limits<T>::infinity()).all() &&
        std::ranges::any_of(in.subspan(1), HoldsInfinity))
      return;
    Fail(ErrorKind::kState, "its result '", attrs.String("name"), "' holds ",
         elements.isNaN().any() ? "NaN" : "an infinity");
  });
  *out.data<bool>() = true;
}

const Registered kCheckFinite = Primitive("check_finite", VerdictType)
                                    .Arity(1, kAnyNumber)
                                    .Attr("name", "")
                                    .Traits(kCanFail | kHasEffects)
                                    .Reference(CheckFinite)
                                    .Kernel(Device::kCpu, cpu::MakeCheckFiniteKernel);

}  // namespace
}  // namespace oarlock
