// A kernel is prepared once, for fixed types and layouts, and then run many times. Running changes
// nothing in it and allocates nothing, so any number of threads may run one kernel at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "framework/attrs.h"
#include "framework/layout.h"

namespace oarlock {

struct OpDef;
class Prefetcher;
class RunStore;

// A tensor as a kernel sees it: a layout over one of its buffers.
struct Operand {
  int buffer = 0;
  int64_t buffer_size = 0;  // In elements.
  DType dtype = DType::kFloat32;
  Layout layout;

  const Shape& shape() const { return layout.shape; }
  int64_t size() const { return layout.shape.Count(); }
  bool StaysInParts(int64_t parts) const { return layout.StaysInParts(parts, buffer_size); }
  bool operator==(const Operand&) const = default;
};

// One use of a primitive. The inputs of an elementwise one are already broadcast to its shape.
struct PrimitiveCall {
  const OpDef* def = nullptr;
  Attrs attrs;
  std::vector<Operand> inputs;
  Operand output;
};

// A plan holds no pointers: an address is an offset from one of the run's slots.
struct Address {
  int slot = 0;
  int64_t offset = 0;
};

// The buffers of one run of a kernel.
class Buffers {
 public:
  Buffers(std::byte* const* slots, const Address* addresses)
      : slots_(slots), addresses_(addresses) {}

  std::byte* operator[](int buffer) const {
    return slots_[addresses_[buffer].slot] + addresses_[buffer].offset;
  }
  // The operand's first element.
  template <class T>
  T* Get(const Operand& operand) const {
    return reinterpret_cast<T*>((*this)[operand.buffer]) + operand.layout.offset;
  }

 private:
  std::byte* const* slots_;
  const Address* addresses_;
};

// The share [begin, end) out of `parts` of the rows that a kernel is to compute.
struct RowShare {
  int64_t begin = 0;
  int64_t end = 1;
  int64_t parts = 1;

  int64_t Begin(int64_t rows) const { return parts == 1 ? 0 : rows / parts * begin; }
  int64_t End(int64_t rows) const { return parts == 1 ? rows : rows / parts * end; }
};

// What an executor lends to a kernel. This class alone runs everything on the calling thread.
class KernelContext {
 public:
  int threads = 1;
  std::byte* scratch = nullptr;    // This thread's own Kernel::Needs::scratch_bytes.
  std::byte* workspace = nullptr;  // Kernel::Needs::workspace_bytes, shared by the kernel's tasks.
  RowShare rows;
  RunStore* store = nullptr;       // Only in a run of an executor.
  Prefetcher* upcoming = nullptr;  // In a loop: what this thread will touch next.

  virtual ~KernelContext() = default;

  // Calls `task(index, context)` for each index below `count`, on any threads, and waits for all.
  // A task uses the scratch of the context that it is given.
  template <class Task>
  void ParallelFor(int64_t count, const Task& task) {
    if (count == 1) return task(0, *this);
    Distribute(count, &task, [](const void* closure, int64_t index, KernelContext& context) {
      (*static_cast<const Task*>(closure))(index, context);
    });
  }

  // Throws if the run should stop. A kernel that works long within one task calls it now and then.
  virtual void Check() {}

  // How many tasks work of this cost deserves, if it can be cut into at most `pieces`.
  int64_t TasksFor(double nanoseconds, int64_t pieces) const;

 protected:
  using TaskFunction = void (*)(const void* closure, int64_t index, KernelContext& context);
  virtual void Distribute(int64_t count, const void* closure, TaskFunction function);
};

// Work below this stays on one thread. Waking a spinning worker and collecting its results costs
// about a microsecond, and moving its operands between caches several (two Zen 3 cores).
inline constexpr double kWorthSplittingNanoseconds = 12'000;

class Kernel {
 public:
  struct Needs {
    int64_t scratch_bytes = 0;
    int64_t workspace_bytes = 0;
    double nanoseconds = 0;  // A rough time on one thread. It steers scheduling, never rounding.
    double flops = 0;
    bool uses_threads = false;
    // These concern a device.
    bool waits = false;            // The host waits for the device, so it cannot be captured.
    bool ignores_failure = false;  // It writes even if an earlier kernel has failed.
    int64_t downloaded_bytes = 0;  // If it computes on the host: what it copies there, and back.
    int64_t uploaded_bytes = 0;
  };

  virtual ~Kernel() = default;
  virtual void Run(const Buffers& buffers, KernelContext& context) const = 0;

  // Whether the result is the same if the buffer `written` is the very memory of the buffer `read`.
  virtual bool CanOverwrite(int /*read*/, int /*written*/) const { return false; }
  // Whether it obeys KernelContext::rows for this many parts, with each share touching only its own
  // part of every buffer for which `changing` is set.
  virtual bool CanShareRows(int64_t /*parts*/, const std::vector<bool>& /*changing*/) const {
    return false;
  }

  const Needs& needs() const { return needs_; }

 protected:
  Needs needs_;
};

// Returns null for a call that it leaves to the reference kernel.
using KernelFactory = std::function<std::unique_ptr<Kernel>(const PrimitiveCall&)>;

// The device's tuned kernel if there is one, else the reference kernel.
std::unique_ptr<Kernel> MakeKernel(const PrimitiveCall& call);

}  // namespace oarlock
