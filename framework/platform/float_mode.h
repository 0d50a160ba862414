// Kernels run with denormals flushed to zero and rounding to nearest, on every thread, so that
// results do not depend on the mode that another library left a thread in.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace oarlock {

// Sets a mode for its lifetime, and then restores the caller's.
class FloatMode {
 public:
  // The mode that a process starts in, for code that is not ours.
#if defined(__x86_64__)
  static constexpr uint64_t kStandardMode = 0x1F80;
#else
  static constexpr uint64_t kStandardMode = 0;
#endif

  explicit FloatMode(uint64_t mode = kKernelMode) : callers_(Read()) { Write(mode); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { Write(callers_); }

  uint64_t callers() const { return callers_; }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kKernelMode = 0x9FC0;  // MXCSR: FTZ, DAZ, exceptions masked.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kKernelMode = 1 << 24;  // FPCR: FZ.
  static uint64_t Read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Oarlock supports x86-64 and AArch64."
#endif

  uint64_t callers_;
};

}  // namespace oarlock
