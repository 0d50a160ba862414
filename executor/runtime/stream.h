// How a run reaches a device other than the CPU. Such a device runs the same plans through the same
// block executors. Its slots hold device addresses, and its kernels only issue work to a stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "framework/tensor.h"

namespace oarlock {

class Frame;
class Plan;

// A queue of work that a device does in order. One executor owns it.
class Stream {
 public:
  virtual ~Stream() = default;

  // Fails if there is no such device. Planning needs no device, so nothing checks that earlier.
  virtual void Open() = 0;
  virtual std::unique_ptr<Frame> MakeFrame(std::shared_ptr<const Plan> plan) = 0;
  // No work that uses this memory may be pending when it is freed.
  virtual std::shared_ptr<std::byte> Allocate(int64_t bytes) = 0;
  // Frees what the stream keeps for plans that no longer exist.
  virtual void Trim() = 0;

  // The rest is for use during a run.

  // Allocates memory that is freed in stream order, after the work that has been issued by then.
  virtual std::shared_ptr<std::byte> AllocateInOrder(int64_t bytes) = 0;
  // A copy on the device that lasts as long as the tensor's elements do.
  virtual std::byte* Constant(const Tensor& value) = 0;
  virtual void Copy(std::byte* to, const std::byte* from, int64_t bytes) = 0;
  // The caller may reuse the host's memory as soon as this returns.
  virtual void Upload(std::byte* to, const std::byte* host, int64_t bytes) = 0;
  // The bytes arrive during the next Wait.
  virtual void Download(std::byte* host, const std::byte* from, int64_t bytes) = 0;
  // Waits until all work is done. If a kernel has rejected its data, this throws and ends the run.
  virtual void Wait() = 0;
};

}  // namespace oarlock
