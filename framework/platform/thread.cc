#include "framework/platform/thread.h"

#include <thread>
#include <utility>

namespace oarlock {
namespace {

thread_local const sigset_t* starters_mask = nullptr;  // Null on the program's own threads.

}  // namespace

BackgroundThread::BackgroundThread(std::function<void()> work) {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);  // For the new thread to inherit.
  std::thread thread;
  try {
    thread = std::thread([mask, work = std::move(work)] {
      starters_mask = &mask;
      work();
    });
  } catch (...) {
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    throw;
  }
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  handle_ = thread.native_handle();
  pthread_setname_np(handle_, "oarlock");
  thread.detach();
}

void BackgroundThread::FollowCallersAffinity() {
  cpu_set_t callers;
  if (sched_getaffinity(0, sizeof(callers), &callers) != 0 || CPU_EQUAL(&callers, &affinity_))
    return;
  if (pthread_setaffinity_np(handle_, sizeof(callers), &callers) == 0) affinity_ = callers;
}

UsersSignalMask::UsersSignalMask() {
  if (starters_mask != nullptr) pthread_sigmask(SIG_SETMASK, starters_mask, &previous_);
}

UsersSignalMask::~UsersSignalMask() {
  if (starters_mask != nullptr) pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

}  // namespace oarlock
