#include "framework/dtype.h"

#include "framework/error.h"

namespace oarlock {

void FailForStorageType(DType dtype) {
  Fail(ErrorKind::kType, "it cannot compute in ", dtype, ", so cast to ", ArithmeticType(dtype));
}

void FailForNonFloat(DType dtype) { Fail(ErrorKind::kType, "it takes floats, not ", dtype); }

DType DTypeNamed(std::string_view name) {
  for (const DType dtype : kDTypes) {
    if (Name(dtype) == name) return dtype;
  }
  Fail(ErrorKind::kType, "the type '", name, "' is not one of ", Join(kDTypes));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << Name(dtype); }

}  // namespace oarlock
