// Where one thread waits to be told that there may be work for it.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "framework/place.h"

namespace oarlock {

// Between these bursts a spinning thread may yield, in case another one wants its core.
inline constexpr int kPausesPerBurst = 256;

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

template <class Done>
void SpinUntil(const Done& done) {
  for (int spins = 1; !done(); ++spins)
    spins % kPausesPerBurst == 0 ? std::this_thread::yield() : Pause();
}

// Only its own thread watches its cache line. Any thread may signal it.
class alignas(2 * kAlignment) Mailbox {
 public:
  uint64_t signals() const { return signals_; }

  void Signal() {
    ++signals_;
    Wake();
  }

  // Makes a thread that sleeps in Wait test its condition again.
  void Wake() {
    if (!asleep_) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_one();
  }

  // Spins and then sleeps until `ready()`. Unless it is `patient`, it sleeps for at most
  // kIdlePeriod, and returns false if it is still not ready.
  template <class Ready>
  bool Wait(const Ready& ready, bool patient, bool yields) {
    for (Clock::time_point deadline;;) {
      for (int i = 0; i < kPausesPerBurst; ++i, Pause()) {
        if (ready()) return true;
      }
      if (deadline == Clock::time_point()) deadline = Clock::now() + kSpin;
      if (Clock::now() > deadline) break;
      if (yields) std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    asleep_ = true;
    patient ? wake_.wait(lock, ready) : static_cast<void>(wake_.wait_for(lock, kIdlePeriod, ready));
    asleep_ = false;
    return ready();
  }

 private:
  using Clock = std::chrono::steady_clock;

  // This spans the gap between two runs in a Python training loop, since waking a sleeping thread
  // takes some 50 microseconds.
  static constexpr auto kSpin = std::chrono::microseconds(500);
  static constexpr auto kIdlePeriod = std::chrono::milliseconds(20);

  std::atomic<uint64_t> signals_ = 0;
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace oarlock
