// Products and convolutions lay out their second input, the weights, anew before they read it.
// Where the weights never change, that can be done ahead.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "framework/kernel.h"

namespace oarlock::cpu {

struct Packer {
  // The same operand in the same format gives the same bytes, whatever the other sizes of the call.
  std::string format;
  int64_t size;  // In elements.
  // `buffer` is that of the weights' operand.
  std::function<void(const std::byte* buffer, std::byte* packed)> pack;
};

// Nothing if the call's kernel cannot take packed weights.
std::optional<Packer> PackerFor(const PrimitiveCall& call);

// Whether the call's packed kernel can run an epilogue; see ProductOptions. `kept` says that others
// read the call's own output too.
bool TakesEpilogue(const PrimitiveCall& call, bool kept);

// For a call whose second input's buffer holds what its packer wrote.
std::unique_ptr<Kernel> MakePackedKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
