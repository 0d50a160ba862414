// A claim is a readers-writer lock on some variables of a scope. It ensures that every user of the
// scope sees the state between two runs. Code that reads or writes variables first claims them:
//
//   Claim claim(scope, uses);  // Waits its turn.
//   ...                        // Reads the variables, and computes.
//   claim.BeginWriting();      // Waits for those who are still reading.
//   ...                        // Writes. Nothing here may wait or call the user's code.
//
// Claims that only read may be held at the same time. Two claims that write take turns if either
// writes what the other uses. A reader waits only for a writer that has called BeginWriting, so a
// save does not wait for the rest of a training step. Claims on different variables never conflict,
// and conflicting claims are granted in order of arrival.
//
// A claim that is made inside another, as by a py_func or a signal handler, acts on behalf of the
// outer one. It waits neither for the claims around it nor for claims that are still waiting
// themselves.
//
// A fork waits until nobody is writing, and the child forgets the claims of the other threads.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace oarlock {

class Scope;

// A callback that is called periodically during a wait. It can cancel the wait by throwing.
using Poll = std::function<void()>;

// Names of variables. Both lists are sorted, and `all` includes the written ones.
struct Uses {
  std::vector<std::string> all;
  std::vector<std::string> written = {};
};

// A claim must be destroyed on the thread that made it. It allocates nothing unless it has to wait.
class Claim {
 public:
  // `uses` must outlive the claim. Throws if waiting would deadlock.
  Claim(const Scope& scope, const Uses& uses, const Poll& poll = {});
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  // Waits until no other claim is reading the written variables. Later calls do nothing.
  void BeginWriting(const Poll& poll = {});

  // The innermost claim that this thread works for, or null.
  static Claim* Current();

  // While a Delegate exists, this thread acts on behalf of a claim that another thread made.
  class Delegate {
   public:
    explicit Delegate(Claim* claim);
    Delegate(const Delegate&) = delete;
    Delegate& operator=(const Delegate&) = delete;
    ~Delegate();

   private:
    Claim* previous_;
  };

 private:
  class Queue;
  enum class Phase : uint8_t { kNone, kReading, kWriting };

  const Scope& scope_;
  const Uses& uses_;
  Claim* const outer_ = Current();
  const Delegate current_{this};
  // The queue's mutex guards the members below. The claim is waiting while `held_` and `wanted_`
  // differ.
  Phase held_ = Phase::kNone;
  Phase wanted_ = Phase::kNone;
  uint64_t asked_at_ = 0;
  bool polling_ = false;
  Claim* next_ = nullptr;
};

}  // namespace oarlock
