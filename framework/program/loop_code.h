// Generated code that runs the steps of a small loop, with the same bytes as its nested executor.
#pragma once

#include <cstdint>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock {

class LoopCode {
 public:
  // Where an operand lies in the first step, and how many bytes it moves for each further one.
  struct Cursor {
    std::byte* address;
    int64_t stride = 0;
  };
  using Cursors = SmallVector<Cursor, 64>;

  virtual ~LoopCode() = default;

  // Runs up to `steps` steps, and returns how many it ran. It stops before a step
  // that fails or meets a rare case, and leaves that one to the nested executor.
  //
  // `cursors` are those of the states, which it updates in place, and then of the sequences, the
  // stacks and the outer buffers that the step reads. A stack may overwrite a sequence.
  //
  // A `while` has its predicate as one more state, and stops when that is false. Its stacks, if it
  // keeps a history, are the states before each iteration. They are the sequences of its gradient.
  virtual int64_t Run(std::span<const Cursor> cursors, int64_t steps) const = 0;
  virtual int64_t code_bytes() const = 0;
};

}  // namespace oarlock
