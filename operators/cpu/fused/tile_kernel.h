// The tuned kernel for one elementwise op or reduction, or for a fused group of them.
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// Whether the call's op has a vector function for its types, as each step of a tile program needs.
bool HasVectorCode(const PrimitiveCall& call);

// Returns null if the call cannot run as a tile program.
std::unique_ptr<Kernel> MakeTileKernel(const PrimitiveCall& call);

// Each of `row_choices` must be a number of rows with which all the calls can share a tile program.
std::unique_ptr<Kernel> MakeFusedKernel(std::span<const PrimitiveCall> calls,
                                        const Ints& row_choices);

// Kernel::CanOverwrite, for tile programs.
bool CanOverwrite(std::span<const PrimitiveCall> calls, int read, int written);

// Whether Operand::StaysInParts holds for every operand whose buffer is marked in `changing`. See
// Kernel::CanShareRows.
bool StayInParts(std::span<const PrimitiveCall> calls, int64_t parts,
                 const std::vector<bool>& changing);

}  // namespace oarlock::cpu
