#include "framework/platform/thread.h"

#include <system_error>
#include <thread>
#include <utility>

namespace oarlock {
namespace {

// Under this key, a background thread keeps its starter's signal mask. It is no thread_local, since
// the first use of one allocates, and ends the process if that fails.
pthread_key_t MaskKey() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key = 0;
    if (const int error = pthread_key_create(&key, nullptr); error != 0)
      throw std::system_error(error, std::generic_category());
    return key;
  }();
  return kKey;
}

}  // namespace

BackgroundThread::BackgroundThread(std::function<void()> work) {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);  // For the new thread to inherit.
  std::thread thread;
  try {
    thread = std::thread([key = MaskKey(), mask, work = std::move(work)] {
      pthread_setspecific(key, &mask);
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

UsersSignalMask::UsersSignalMask()
    : starters_(static_cast<const sigset_t*>(pthread_getspecific(MaskKey()))) {
  if (starters_ != nullptr) pthread_sigmask(SIG_SETMASK, starters_, &previous_);
}

UsersSignalMask::~UsersSignalMask() {
  if (starters_ != nullptr) pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

}  // namespace oarlock
