// A kernel is prepared once, for fixed types and layouts, and then run many times. Running changes
// nothing in it and allocates nothing, so any number of threads may run one kernel at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "framework/layout.h"
#include "framework/place.h"
#include "framework/program/attrs.h"

namespace oarlock {

struct OpDef;
class Prefetcher;
class RunStore;
class UndoLog;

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

// One call of a primitive, with its operands. The inputs of an elementwise primitive are already
// broadcast to the output's shape.
struct PrimitiveCall {
  const OpDef* def = nullptr;
  Attrs attrs;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool flushes = false;  // See kFlushes.
  Isa isa = Isa::kAuto;
  bool jit = false;  // See Target.

  // Most primitives have only one output.
  Operand& output() { return outputs.front(); }
  const Operand& output() const { return outputs.front(); }
  bool operator==(const PrimitiveCall&) const = default;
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

// The rows that a kernel is to compute: of `parts` equal parts of its rows, the parts [begin, end).
struct RowShare {
  int64_t begin = 0;
  int64_t end = 1;
  int64_t parts = 1;

  int64_t Begin(int64_t rows) const { return parts == 1 ? 0 : rows / parts * begin; }
  int64_t End(int64_t rows) const { return parts == 1 ? rows : rows / parts * end; }
};

// The threads and memory that an executor provides to a kernel. This base class runs everything on
// the calling thread.
class KernelContext {
 public:
  int threads = 1;
  std::byte* scratch = nullptr;    // This thread's own Kernel::Needs::scratch_bytes.
  std::byte* workspace = nullptr;  // Kernel::Needs::workspace_bytes, shared by the kernel's tasks.
  RowShare rows;
  RunStore* store = nullptr;       // Only in a run of an executor.
  Prefetcher* upcoming = nullptr;  // In a loop, the memory that this thread will touch next.
  UndoLog* undo = nullptr;         // In a loop that keeps its history.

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

  // How many tasks to split work of this cost into, given that it has at most `pieces` pieces.
  int64_t TasksFor(double nanoseconds, int64_t pieces) const;

 protected:
  using TaskFunction = void (*)(const void* closure, int64_t index, KernelContext& context);
  virtual void Distribute(int64_t count, const void* closure, TaskFunction function);
};

class Kernel {
 public:
  struct Needs {
    int64_t scratch_bytes = 0;
    int64_t workspace_bytes = 0;
    double nanoseconds = 0;  // A rough time on one thread, from frozen_costs.h.
    double flops = 0;
    bool uses_threads = false;
    const char* fallback = nullptr;  // If this is a slow fallback kernel, its kind, for the log.
    bool updates_rows = false;  // It reports to KernelContext::undo all that it changes in place.
    int64_t table_bytes = 0;    // The size of any large tables that the kernel itself holds.
    int64_t code_bytes = 0;     // The size of the generated machine code that it runs.
    // The remaining members apply only to kernels for a GPU.
    bool waits = false;  // The host waits for the device, so a CUDA graph cannot capture it.
    bool ignores_failure = false;  // It writes even if an earlier kernel has failed.
    // If the kernel computes on the host, the bytes that it copies to the host and back.
    int64_t downloaded_bytes = 0;
    int64_t uploaded_bytes = 0;
  };

  virtual ~Kernel() = default;
  virtual void Run(const Buffers& buffers, KernelContext& context) const = 0;

  // Whether the kernel can run in place, with the buffers `read` and `written` at the same address.
  virtual bool CanOverwrite(int /*read*/, int /*written*/) const { return false; }
  // Whether the kernel can compute just the RowShare in KernelContext::rows, for this many parts.
  // Each share must touch only its own part of every buffer for which `changing` is set.
  virtual bool CanShareRows(int64_t /*parts*/, const std::vector<bool>& /*changing*/) const {
    return false;
  }

  const Needs& needs() const { return needs_; }

 protected:
  Needs needs_;
};

// A factory returns null for a call that it leaves to the reference kernel.
using KernelFactory = std::function<std::unique_ptr<Kernel>(const PrimitiveCall&)>;

// For the CPU: the op's tuned kernel if that takes the call, else its reference kernel.
std::unique_ptr<Kernel> MakeKernel(const PrimitiveCall& call);

// Runs a kernel outside any plan, on this thread. `buffers` has the address of each of its buffers.
void RunAlone(const Kernel& kernel, std::span<std::byte* const> buffers, bool flushes);

}  // namespace oarlock
