// Splits a long sum among threads. It is cut into runs, whose partial sums are added in order.
#pragma once

#include <array>

#include "operators/cpu/operands.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {

// The first run writes to the output, which is dense. The other runs write to the workspace.
class RunSums {
 public:
  RunSums() = default;
  RunSums(const PrimitiveCall& call, int64_t runs)
      : output_(call.output()),
        runs_(runs),
        add_(LibraryFor(call.isa).find({.op = ElementwiseOp::kAdd,
                                        .input = output_.dtype,
                                        .output = output_.dtype,
                                        .reduce = VectorForm::Reduce::kIntoColumns})) {}

  int64_t runs() const { return runs_; }
  int64_t workspace_bytes() const { return (runs_ - 1) * bytes(); }

  std::byte* Of(int64_t run, const Buffers& buffers, std::byte* workspace) const {
    return run == 0 ? FirstByte(buffers, output_) : workspace + (run - 1) * bytes();
  }

  void AddUp(const Buffers& buffers, std::byte* workspace) const {
    const int64_t size = output_.size();
    const VectorStep step = {add_, size, false, {{{0, 0, 1}, {1, size, 1}}}};
    add_(step, std::array{FirstByte(buffers, output_), workspace}.data(), runs_ - 1, size);
  }

 private:
  int64_t bytes() const { return output_.size() * ItemSize(output_.dtype); }

  Operand output_;
  int64_t runs_ = 1;
  VectorFunction add_ = nullptr;
};

}  // namespace oarlock::cpu
