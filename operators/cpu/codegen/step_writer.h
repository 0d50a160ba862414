// Writes the step of a small loop as a lane program. Each op does its arithmetic in the same order
// as its kernel, and an op that has no lane form becomes a call of that kernel.
//
// A step changes no state and no stack until its end. So it can be abandoned at any guard or call,
// and the nested executor can run it again.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "operators/cpu/codegen/elements.h"
#include "operators/cpu/codegen/small_loop.h"

namespace oarlock::cpu {

// A kernel that generated code calls. The slots of its addresses are the code's pointers.
struct Callout {
  std::unique_ptr<Kernel> kernel;
  std::vector<Address> addresses;
  int64_t scratch;  // This and the workspace are offsets in the frame.
  int64_t workspace;
};

class StepWriter {
 public:
  // The pointers after the frame's: to the array of callouts, and then to the loop's cursors.
  static constexpr int kCallouts = 1;
  static constexpr int kFirstCursor = 2;

  StepWriter(const SmallLoop& loop, int vector_bytes);

  // Takes one call, or several of one elementwise op. Returns false if the loop can have no code.
  bool Write(std::span<const SmallLoop::Call* const> calls);
  int64_t size() const { return std::ssize(builder_.program.instructions); }
  LaneProgram Finish();
  std::vector<Callout> TakeCallouts() { return std::move(callouts_); }

 private:
  // A vector of a state.
  struct StateChunk {
    int state;
    Chunk chunk;
    LaneType type;
  };
  using Function = std::function<int(const LaneWriter&, std::span<const int>)>;

  static Element InMemory(int pointer, int64_t offset) { return {kNoValue, pointer, offset}; }

  void ReadStates();
  LaneType TypeOf(DType dtype, const Elements& elements) const;
  Element At(const Operand& operand, int64_t offset) const;
  Elements Read(const Operand& operand) const;
  void Define(const Operand& operand, std::span<const Element> elements);
  // Stores the buffer in the frame if it is in vectors, and returns its first byte.
  Element Materialize(const Operand& operand);
  // Applies a function to the inputs, a chunk at a time.
  Elements Map(std::span<const Elements> inputs, std::span<const LaneType> types,
               const std::vector<Chunk>& chunks, DType lanes, const Function& function);

  // In step_ops.cc.
  void Elementwise(std::span<const SmallLoop::Call* const> calls);
  bool ChangeLanes(const PrimitiveCall& call, ElementwiseOp op);
  bool Reduce(const PrimitiveCall& call, ElementwiseOp op);
  bool Multiply(const SmallLoop::Call& call);
  bool Gather(const PrimitiveCall& call);
  bool CheckIndices(const PrimitiveCall& call);

  bool CallKernel(const PrimitiveCall& call);

  const SmallLoop& loop_;
  LaneBuilder builder_;
  ElementPacker packer_{builder_};
  std::unordered_map<int, Elements> buffers_;  // The states, and what the step has written.
  std::set<Element> checked_;                  // Indices that a guard has held against some size.
  std::vector<StateChunk> variables_;
  std::vector<Callout> callouts_;
};

}  // namespace oarlock::cpu
