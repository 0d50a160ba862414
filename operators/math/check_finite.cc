// What FLAGS_check_nan_inf puts after each op. It gives true, or fails.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo VerdictType(Inputs in, const Attrs&) {
  Check(in[0].dtype(), Accepts::kFloats);
  return {{DType::kBool, {}}};
}

void CheckFinite(Arrays in, const DenseArray& out, const Attrs& attrs) {
  VisitFloat(in[0].dtype, [&]<class T>(T) {
    const auto elements = AsVector<T>(in[0]);
    if (elements.isFinite().all()) return;
    Fail(ErrorKind::kState, "its result '", attrs.String("name"), "' holds ",
         elements.isNaN().any() ? "NaN" : "an infinity");
  });
  *out.data<bool>() = true;
}

const Registered kCheckFinite = Primitive("check_finite", VerdictType)
                                    .Attr("name", "")
                                    .Traits(kCanFail | kHasEffects)
                                    .Reference(CheckFinite);

}  // namespace
}  // namespace oarlock
