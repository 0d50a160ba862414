// The floating-point mode of a thread. Kernels set it, so that results do not depend on the mode
// that another library has left behind. They always round to nearest.
//
// Arithmetic on subnormal numbers can take a hundred times as long. So the ops with the trait
// kFlushes flush them to zero: matrix products and convolutions, softmax with its losses and
// attention, the updates of optimizers that keep states, and the gradient that a StaticRNN carries
// from step to step. Those are the places where tiny numbers accumulate. All other ops keep
// subnormal numbers.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace oarlock {

// Sets a mode for its lifetime, and then restores the caller's.
class FloatMode {
 public:
#if defined(__x86_64__)
  static constexpr uint64_t kStandard = 0x1F80;  // MXCSR: exceptions masked.
  static constexpr uint64_t kFlushing = 0x9FC0;  // And FTZ and DAZ.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kStandard = 0;
  static constexpr uint64_t kFlushing = 1 << 24;  // FPCR: FZ.
  static uint64_t Read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Oarlock supports x86-64 and AArch64."
#endif

  static constexpr uint64_t Of(bool flushes) { return flushes ? kFlushing : kStandard; }

  explicit FloatMode(uint64_t mode = kStandard) : callers_(Read()) { Write(mode); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { Write(callers_); }

  uint64_t callers() const { return callers_; }

 private:
  uint64_t callers_;
};

}  // namespace oarlock
