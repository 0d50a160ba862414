// The tuned kernel of elementwise ops and reductions, one or many.
#pragma once

#include <memory>
#include <span>

#include "framework/kernel.h"

namespace oarlock::cpu {

// Null if no tile program can do the call.
std::unique_ptr<Kernel> MakeTileKernel(const PrimitiveCall& call);

// For calls that can share a tile program with each of these numbers of rows.
std::unique_ptr<Kernel> MakeFusedKernel(std::span<const PrimitiveCall> calls,
                                        const Ints& row_choices);

// Kernel::CanOverwrite, for tile programs.
bool CanOverwrite(std::span<const PrimitiveCall> calls, int read, int written);

// Whether every operand of a changing buffer stays in its part: see Kernel::CanShareRows.
bool StayInParts(std::span<const PrimitiveCall> calls, int64_t parts,
                 const std::vector<bool>& changing);

}  // namespace oarlock::cpu
