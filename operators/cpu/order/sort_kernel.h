// The tuned kernel of argsort and arg_select. Its input is dense.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeSortKernel(const PrimitiveCall& call);

}  // namespace oarlock::cpu
