// Giving up and taking the GIL, in threads that may outlive the interpreter.
//
// Once Python is exiting, it ends any other thread that asks for the GIL by unwinding its stack.
// That aborts the process in a destructor or in a run, so such a thread sleeps for ever instead.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace oarlock::python {

[[noreturn]] inline void SleepUntilExit() {
  while (true) pause();
}

// For a call that may take the GIL, as any that runs Python code does.
template <class Call>
auto UnlessExiting(const Call& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    SleepUntilExit();
  }
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    UnlessExiting([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

// For any thread, whether or not it has the GIL or Python has seen it.
class WithGil {
 public:
  WithGil() {
    // The thread that ends the interpreter still has a state, and may go on.
    if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) SleepUntilExit();
    state_ = UnlessExiting(PyGILState_Ensure);
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace oarlock::python
