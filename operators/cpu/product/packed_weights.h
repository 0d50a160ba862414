// Products and convolutions pack their second input, the weights, before they read it. If the
// weights never change, they can be packed once, ahead of time.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

struct Packer {
  // Names the packed layout. The same operand packed in the same format gives the same bytes,
  // whatever the other sizes of the call.
  std::string format;
  int64_t size;  // In elements.
  // `buffer` is the start of the buffer that holds the weights.
  std::function<void(const std::byte* buffer, std::byte* packed)> pack;
};

// Nothing if the call's kernel cannot take packed weights.
std::optional<Packer> PackerFor(const PrimitiveCall& call);

// Makes the kernel for a call whose second input's buffer holds the output of its Packer.
std::unique_ptr<Kernel> MakePackedKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue);

}  // namespace oarlock::cpu
