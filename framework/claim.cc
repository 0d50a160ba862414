#include "framework/claim.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "framework/error.h"
#include "framework/platform/fork.h"
#include "framework/stamp.h"

namespace oarlock {
namespace {

constexpr auto kPollPeriodOfClaims = std::chrono::milliseconds(50);

thread_local Claim* current_claim = nullptr;

bool ShareAName(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return std::ranges::any_of(a,
                             [&](const auto& name) { return std::ranges::binary_search(b, name); });
}

}  // namespace

// The claims of the whole process, in one list.
class Claim::Queue {
 public:
  static Queue& Get() {
    static Queue queue;
    return queue;
  }

  // If this throws, the claim holds what it held before.
  void Ask(Claim& claim, Phase phase, const Poll& poll) {
    std::unique_lock lock(mutex_);
    if (claim.held_ == Phase::kNone) claim.next_ = std::exchange(first_, &claim);
    claim.wanted_ = phase;
    claim.asked_at_ = NewStamp();
    GrantIfFree(claim);
    if (!IsWaiting(claim)) return;
    try {
      Await(claim, lock, poll);
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      claim.wanted_ = claim.held_;
      claim.polling_ = false;
      if (phase == Phase::kReading) Unlink(claim);
      GrantWhatIsFree();
      throw;
    }
  }

  void Remove(const Claim& claim) {
    const std::lock_guard lock(mutex_);
    Unlink(claim);
    GrantWhatIsFree();
  }

 private:
  Queue() {
    // Register the fork handlers of LockTables first. Handlers run in reverse order before a fork,
    // so ours waits for the writers before the tables are locked, which writers need in order to
    // finish.
    ForkGeneration();
    pthread_atfork([] { Get().BeforeFork(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().InForkedChild(); });
  }

  static bool IsWaiting(const Claim& claim) { return claim.wanted_ != claim.held_; }

  static bool IsWithin(const Claim* inner, const Claim& outer) {
    while (inner != nullptr && inner != &outer) inner = inner->outer_;
    return inner != nullptr;
  }

  // Whether `a` cannot have the phase that it wants while `b` has `phase`.
  static bool Conflict(const Claim& a, const Claim& b, Phase phase) {
    if (&a.scope_ != &b.scope_ || phase == Phase::kNone) return false;
    const bool both_write = !a.uses_.written.empty() && !b.uses_.written.empty();
    return ((both_write || a.wanted_ == Phase::kWriting) &&
            ShareAName(a.uses_.written, b.uses_.all)) ||
           ((both_write || phase == Phase::kWriting) && ShareAName(b.uses_.written, a.uses_.all));
  }

  static bool WaitsFor(const Claim& claim, const Claim& other) {
    if (!IsWaiting(claim) || IsWithin(&claim, other)) return false;
    const bool queues =
        claim.outer_ == nullptr && claim.held_ == Phase::kNone && other.asked_at_ < claim.asked_at_;
    return Conflict(claim, other, queues ? other.wanted_ : other.held_);
  }

  template <class Predicate>
  bool Any(const Predicate& holds) const {
    for (const Claim* claim = first_; claim != nullptr; claim = claim->next_) {
      if (holds(*claim)) return true;
    }
    return false;
  }

  // Whether `claim` cannot end before `last` has been granted. The recursion terminates, because
  // Await refuses any wait that would close a cycle.
  bool DependsOn(const Claim& claim, const Claim& last) const {
    return Any([&](const Claim& other) {
      return (other.outer_ == &claim || WaitsFor(claim, other)) &&
             (&other == &last || DependsOn(other, last));
    });
  }

  void Await(Claim& claim, std::unique_lock<std::mutex>& lock, const Poll& poll) {
    if (DependsOn(claim, claim)) {
      Fail(ErrorKind::kState,
           "two threads would wait for each other: a py_func or a signal handler of one run writes "
           "variables that another run is using");
    }
    while (!changed_.wait_for(lock, kPollPeriodOfClaims, [&] { return !IsWaiting(claim); })) {
      if (!poll) continue;
      // The poll may run the user's code or wait for the GIL, which a writer must not do. So the
      // claim cannot be granted while it polls.
      claim.polling_ = true;
      lock.unlock();
      poll();
      lock.lock();
      claim.polling_ = false;
      GrantIfFree(claim);
    }
  }

  void GrantIfFree(Claim& claim) const {
    if (!claim.polling_ && !Any([&](const Claim& other) { return WaitsFor(claim, other); }))
      claim.held_ = claim.wanted_;
  }

  // Grants every waiting claim that has no conflict left. The releasing thread does this for the
  // waiters, so that it cannot claim the variables again before they have woken.
  void GrantWhatIsFree() {
    for (Claim* claim = first_; claim != nullptr; claim = claim->next_) {
      if (IsWaiting(*claim)) GrantIfFree(*claim);
    }
    changed_.notify_all();
  }

  template <class Predicate>
  void UnlinkIf(const Predicate& holds) {
    for (Claim** link = &first_; *link != nullptr;) {
      if (holds(**link)) {
        *link = (*link)->next_;
      } else {
        link = &(*link)->next_;
      }
    }
  }

  void Unlink(const Claim& claim) {
    UnlinkIf([&](const Claim& other) { return &other == &claim; });
  }

  void BeforeFork() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      return !Any([](const Claim& claim) {
        return claim.held_ == Phase::kWriting && !IsWithin(Current(), claim);
      });
    });
    lock.release();
  }

  void InForkedChild() {
    UnlinkIf([](const Claim& claim) { return !IsWithin(Current(), claim); });
    std::construct_at(&changed_);  // The old one still counts the parent's waiters.
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Claim* first_ = nullptr;
};

Claim::Claim(const Scope& scope, const Uses& uses, const Poll& poll) : scope_(scope), uses_(uses) {
  if (!uses_.all.empty()) Queue::Get().Ask(*this, Phase::kReading, poll);
}

Claim::~Claim() {
  if (!uses_.all.empty()) Queue::Get().Remove(*this);
}

void Claim::BeginWriting(const Poll& poll) {
  if (!uses_.written.empty() && held_ != Phase::kWriting)
    Queue::Get().Ask(*this, Phase::kWriting, poll);
}

Claim* Claim::Current() { return current_claim; }

Claim::Delegate::Delegate(Claim* claim) : previous_(std::exchange(current_claim, claim)) {}
Claim::Delegate::~Delegate() { current_claim = previous_; }

}  // namespace oarlock
