#include "executor/distributed/group.h"

#include <unistd.h>

#include <set>
#include <utility>

#include "framework/flags.h"

namespace oarlock::distributed {
namespace {

using namespace std::chrono_literals;

// MPI makes progress only while it is called. At 10 Gbit/s, a socket's buffer lasts for this
// period. Polling more often would cost time, since each poll takes a core from the computation.
constexpr auto kPollPeriod = 1ms;
// While a run waits for an exchange its core is free, so the thread polls without sleeping, for up
// to this long.
constexpr auto kLongestSpin = 200ms;
constexpr auto kCheckPeriod = 50ms;

bool IsOverdue(std::chrono::steady_clock::time_point since) {
  const int64_t limit = CurrentFlags().distributed_timeout;
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - since;
  return limit > 0 && waited.count() > static_cast<double>(limit);
}

std::string WithinTheLimit() {
  return Str(" within ", CurrentFlags().distributed_timeout, " s (FLAGS_distributed_timeout)");
}

// After a failure, keeps polling for a while so that this rank's last messages get through. They
// are how the other ranks learn of the failure.
void Drain(Transport& transport) {
  constexpr int kPolls = 300;
  try {
    for (int poll = 0; poll < kPolls && !transport.Progress().empty(); ++poll)
      std::this_thread::sleep_for(kPollPeriod);
  } catch (const Error&) {
    return;  // The others then run into their time limit.
  }
}

}  // namespace

Group::Group(std::function<std::unique_ptr<Transport>()> connect)
    : process_(getpid()), thread_([this, connect = std::move(connect)] { Serve(connect); }) {}

int64_t Group::Start(Exchange exchange) {
  if (getpid() != process_) Fail(ErrorKind::kState, "a forked child is no rank");
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) Fail(ErrorKind::kState, failure_);
  if (leaving_)
    Fail(ErrorKind::kState, "rank ", rank_, " has left the others after an error: ", *leaving_);
  queue_.push_back(std::move(exchange));
  changed_.notify_all();
  return ++started_;
}

void Group::Await(int64_t number, const std::function<void()>& check) {
  const Clock::time_point since = Clock::now();
  while (true) {
    std::unique_lock lock(mutex_);
    ++waiters_;
    awaited_.notify_one();
    changed_.wait_for(lock, kCheckPeriod, [&] { return done_ >= number || !failure_.empty(); });
    --waiters_;
    if (done_ >= number) return;
    // The group's thread is blocked while MPI starts, so the timeout is checked here.
    if (done_ < 0 && failure_.empty() && IsOverdue(since))
      failure_ = "not all ranks have started" + WithinTheLimit();
    if (!failure_.empty()) Fail(ErrorKind::kState, failure_);
    lock.unlock();
    check();
  }
}

void Group::Abandon(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!leaving_) leaving_ = reason;
  changed_.notify_all();
}

std::string Group::Leave(const std::string& reason) {
  if (getpid() != process_) return "";
  Abandon(reason);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_left_ || !failure_.empty() || leaving_ != ""; });
  if (!has_left_) return failure_.empty() ? leaving_.value_or("") : failure_;
  thread_.join();
  return "";
}

std::optional<Exchange> Group::Next() {
  std::unique_lock lock(mutex_);
  ++done_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !queue_.empty() || leaving_; });
  begun_ = Clock::now();
  if (queue_.empty()) return {};
  Exchange next = std::move(queue_.front());
  queue_.pop_front();
  return next;
}

void Group::Pause(const std::vector<int>& ranks) {
  if (Clock::now() - begun_ < kLongestSpin && waiters_ > 0) return std::this_thread::yield();
  if (IsOverdue(begun_)) {
    const std::set<int> silent(ranks.begin(), ranks.end());
    Fail(ErrorKind::kState, silent.size() > 1 ? "ranks " : "rank ", Join(silent), " did not answer",
         WithinTheLimit(), ", while rank ", rank_, " is at ", what_);
  }
  std::unique_lock lock(mutex_);
  awaited_.wait_for(lock, kPollPeriod);
}

void Group::Serve(const std::function<std::unique_ptr<Transport>()>& connect) {
  std::string failure = "not all ranks have ended well";
  bool has_left = false;
  try {
    transport_ = connect();
    rank_ = transport_->rank();
    size_ = transport_->size();
    neighbours_ = transport_->Neighbours();
    Protocol& protocol =
        protocol_.emplace(*transport_, [this](const std::vector<int>& ranks) { Pause(ranks); });
    while (const std::optional<Exchange> exchange = Next()) {
      what_ = exchange->what;
      protocol.Run(*exchange);
    }
    what_ = "its end";
    const std::string reason = leaving_.value_or("");
    has_left = protocol.Leave(reason);
    if (has_left) transport_->Close();
    if (!reason.empty()) return;  // Start keeps reporting the reason.
  } catch (const std::exception& error) {
    has_left = false;
    failure = error.what();
  }
  {
    const std::lock_guard lock(mutex_);
    has_left_ = has_left;
    if (!has_left) failure_ = failure;
    changed_.notify_all();
  }
  if (!has_left && transport_ != nullptr) Drain(*transport_);
}

}  // namespace oarlock::distributed
