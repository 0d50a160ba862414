// A lane program as x86-64 code.
#pragma once

#include <memory>
#include <string_view>

#include "framework/place.h"
#include "operators/lanes/lane_program.h"

namespace oarlock::cpu {

// The size of the vectors in code for this instruction set, or 0 if none can be generated.
int GeneratedVectorBytes(Isa isa);

class MachineCode {
 public:
  // Returns null if the program is too large, or if the host forbids executable memory.
  static std::shared_ptr<const MachineCode> From(LaneProgram program, std::string_view name);

  // A slot of the table that the code works on, which holds the program's pointers and then their
  // strides in bytes.
  union Slot {
    std::byte* address;
    int64_t stride;
  };

  // Runs at least one row, and returns how many it has finished. It sets the frame's pointer
  // itself, and may change the others. A program that flushes may return in either floating-point
  // mode.
  int64_t Run(Slot* table, int64_t rows, int64_t columns) const;

  int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<const std::byte> memory_;
  int64_t bytes_ = 0;
  int64_t entry_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace oarlock::cpu
