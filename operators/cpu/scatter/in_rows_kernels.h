// The tuned kernels of take_in_rows and put_in_rows.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeTakeInRowsKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakePutInRowsKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
