#include "framework/dtype.h"

#include "framework/error.h"

namespace oarlock {

std::string_view Name(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return "bool";
    case DType::kInt32:
      return "int32";
    case DType::kInt64:
      return "int64";
    case DType::kFloat32:
      return "float32";
    case DType::kFloat64:
      return "float64";
    case DType::kUInt8:
      return "uint8";
  }
  return "unknown";
}

DType DTypeNamed(std::string_view name) {
  for (const DType dtype : kDTypes) {
    if (Name(dtype) == name) return dtype;
  }
  Fail(ErrorKind::kType, "the type '", name, "' is not one of ", Join(kDTypes));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << Name(dtype); }

}  // namespace oarlock
