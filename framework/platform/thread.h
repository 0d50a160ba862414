// The library's own threads, which stay out of the way of the program that embeds it.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <functional>

namespace oarlock {

// A thread that runs until the process ends. It blocks every signal, so that those go to the
// program's threads.
class BackgroundThread {
 public:
  // Throws if the system has no more threads, or no memory for one.
  explicit BackgroundThread(std::function<void()> work);

  // Lets it run on the CPUs that the calling thread may run on, and on no others.
  void FollowCallersAffinity();

 private:
  pthread_t handle_;
  cpu_set_t affinity_ = {};
};

// Put this around a user's code. While it lives, a background thread blocks only the signals that
// its starter did. Otherwise a process that the code starts would inherit the mask, and be deaf to
// SIGTERM.
class UsersSignalMask {
 public:
  UsersSignalMask();
  UsersSignalMask(const UsersSignalMask&) = delete;
  UsersSignalMask& operator=(const UsersSignalMask&) = delete;
  ~UsersSignalMask();

 private:
  const sigset_t* starters_;  // Null on the program's own threads.
  sigset_t previous_;
};

}  // namespace oarlock
