// What the ranks send each other for one exchange.
//
// First each rank tells all others which exchange it has reached, so that a mismatch is an error
// and never a wrong sum or a deadlock. To reduce, rank r then receives part r of everyone's data,
// combines those in rank order, and sends the result to all. That moves as few bytes as a ring
// does.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "executor/distributed/transport.h"
#include "operators/distributed/communicator.h"

namespace oarlock::distributed {

// After a failure, transfers may still be open, so the object must be neither used again nor
// destroyed.
class Protocol {
 public:
  // `pause` is called while it waits for these ranks, and throws to give up.
  using Pause = std::function<void(const std::vector<int>& ranks)>;

  Protocol(Transport& transport, Pause pause);

  void Run(const Exchange& exchange);
  // In place of the next exchange, tells the other ranks that this one has stopped, and why. Waits
  // for their messages, and returns whether all have stopped with an empty reason.
  bool Leave(const std::string& reason);

 private:
  struct Header {
    bool has_stopped;
    uint64_t what_digest;
    uint64_t weights;
    std::array<char, 488> text;  // Truncated, and null-terminated.
  };

  void QueuePrefetch(Header header, const std::string& text);
  void Agree(const Exchange& exchange);
  void Reduce(const Exchange& exchange);
  void ShareParts();
  std::span<std::byte> Part(int rank) const;
  void Complete();

  Transport& transport_;
  Pause pause_;
  int rank_;
  // The other ranks, starting after this one so that no rank is everyone's first peer.
  std::vector<int> others_;
  std::vector<Header> headers_;
  Tensor data_;
  Tensor received_;
};

}  // namespace oarlock::distributed
