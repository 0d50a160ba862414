// The step of a scalar loop, compiled. A register is an offset in bytes into the register file.
#pragma once

#include <array>
#include <vector>

#include "operators/cpu/scalar_loop.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {

struct ScalarProgram {
  // One element between a register and a buffer, at `offset + time * stride`.
  struct Transfer {
    int32_t reg;
    int32_t bytes;
    int buffer;
    int64_t offset;
    int64_t stride = 0;
  };
  struct Move {
    int32_t from;
    int32_t to;
    int32_t bytes;
  };
  // Ops of one kind, whose results fill the registers from `output` on.
  struct Batch {
    void (*run)(const Batch&, std::byte* registers);
    int32_t output;
    int32_t count;
    std::vector<int32_t> inputs;  // Of each op in turn.
    // For a vector function: it takes its inputs from these registers, gathered there.
    VectorStep step = {};
    std::vector<int32_t> staging = {};
    std::array<int32_t, 3> input_bytes = {};
  };

  int64_t register_bytes = 0;
  std::vector<Transfer> first_loads;
  std::vector<Transfer> loads;
  std::vector<Batch> batches;
  std::vector<Transfer> stores;
  std::vector<Move> moves;  // From the next states to the previous.
  std::vector<Transfer> last_stores;
  int64_t ops = 0;
};

ScalarProgram CompileScalars(const ScalarLoop& loop);

// What runs a batch of this op directly, or else null.
decltype(ScalarProgram::Batch::run) FindArithmetic(std::string_view op, DType dtype);
// Runs a batch through its vector function.
void RunGathered(const ScalarProgram::Batch& batch, std::byte* registers);

}  // namespace oarlock::cpu
