// Masks with eight elements to the byte. Only the compiler writes these ops, so they are not in the
// registry.
#pragma once

#include "framework/program/value.h"

namespace oarlock {

// The type of a packed mask. Its rows start on whole bytes, so that threads can share them out.
TensorType BitsType(const Shape& mask);

Value PackBits(Value mask);
Value UnpackBits(Value bits, const Shape& mask);

bool IsPackBits(const OpDef& def);
bool IsUnpackBits(const OpDef& def);

}  // namespace oarlock
