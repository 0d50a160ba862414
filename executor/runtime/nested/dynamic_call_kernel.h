// The kernel of a `cond` or a `while` whose shapes depend on data; see DynamicCall.
#pragma once

#include <memory>
#include <vector>

#include "executor/runtime/nested/subroutine.h"

namespace oarlock {

class DynamicCallKernel final : public Kernel {
 public:
  // There is a subroutine for each of the call's closures. `links` must outlive it.
  DynamicCallKernel(const Links& links, std::shared_ptr<const Subroutines> blocks);

  void Run(const Buffers& buffers, KernelContext& context) const override;

 private:
  std::byte** Arguments(size_t block, const Buffers& buffers, const RunContext& context,
                        std::vector<std::byte*>& spare) const;
  void Deliver(std::span<const TensorType> types, std::byte* const* addresses,
               const Buffers& buffers, const RunContext& context) const;
  void Choose(const Buffers& buffers, RunContext& context) const;
  void Repeat(const Buffers& buffers, RunContext& context) const;

  const Links& links_;
  const DynamicCall& call_;
  std::shared_ptr<const Subroutines> blocks_;
  // The index among the inputs where each block's captures start, and then where the last block's
  // end.
  std::vector<size_t> captures_;
  // The workspace holds the arguments' addresses, and then a frame.
  int64_t frame_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace oarlock
