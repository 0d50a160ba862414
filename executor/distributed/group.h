// This process's membership in the group of ranks. A dedicated thread does the exchanges, so that
// they overlap with computation whatever the executor's threads do.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "executor/distributed/protocol.h"

namespace oarlock::distributed {

// FLAGS_distributed_timeout limits every wait for another rank. Unless Leave has succeeded,
// transfers may still be open, and the group must not be destroyed.
class Group final : public Communicator {
 public:
  // `connect` is called on the group's thread.
  explicit Group(std::function<std::unique_ptr<Transport>()> connect);

  // Must be called before anything else. It calls `check` as Await does.
  void AwaitConnection(const std::function<void()>& check) { Await(0, check); }
  const std::vector<int>& neighbours() const { return neighbours_; }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int64_t Start(Exchange exchange) override;
  void Await(int64_t number, const std::function<void()>& check) override;
  void Abandon(const std::string& reason) override;

  // Leaves the group. If `reason` is empty and nothing has failed, it waits for the other ranks to
  // leave too. Returns what went wrong, or an empty string if all ranks have left cleanly.
  std::string Leave(const std::string& reason);

 private:
  using Clock = std::chrono::steady_clock;

  void Serve(const std::function<std::unique_ptr<Transport>()>& connect);
  // Waits for the next exchange. Returns nullopt if this rank is leaving.
  std::optional<Exchange> Next();
  void Pause(const std::vector<int>& ranks);

  const int process_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable awaited_;  // Ends a pause between polls.
  std::deque<Exchange> queue_;
  int64_t started_ = 0;
  int64_t done_ = -1;  // The exchanges finished so far, or -1 until it is connected.
  std::optional<std::string> leaving_;  // Why this rank is leaving, once it is.
  std::string failure_;
  bool has_left_ = false;
  std::atomic<int> waiters_ = 0;

  // Only the thread writes these, and others read them once it is connected.
  int rank_ = 0;
  int size_ = 1;
  std::vector<int> neighbours_;
  // Only the thread uses these.
  std::unique_ptr<Transport> transport_;
  std::optional<Protocol> protocol_;
  std::string what_;
  Clock::time_point begun_;

  std::thread thread_;
};

}  // namespace oarlock::distributed
