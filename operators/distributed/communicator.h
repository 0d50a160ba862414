// What the collective ops need of the other processes. executor/distributed provides it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "framework/tensor.h"

namespace oarlock::distributed {

// The first five reduce, in rank order. kAverage is the sum times 1 / ranks.
enum class Collective : uint8_t {
  kSum,
  kAverage,
  kProduct,
  kMaximum,
  kMinimum,
  kGather,
  kBroadcast
};

struct Exchange {
  Collective collective = Collective::kSum;
  int root = 0;  // The rank that sends, in a broadcast.
  // A description for error messages, and for checking that all ranks are at the same exchange. It
  // determines the members above and the type of the data, so comparing it compares those too.
  std::string what;
  uint64_t weights = 0;  // A digest of what must be equal on all ranks.
  // A vector, which the result overwrites. For a gather, it has a part for each rank.
  Tensor data;
};

// Any thread may use it. After one failure, on any rank, every call throws the cause.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Exchanges happen in the background, in the order of these calls. Returns a number to await.
  virtual int64_t Start(Exchange exchange) = 0;
  // Waits for an exchange. It calls `check` periodically, which can cancel the wait by throwing.
  virtual void Await(int64_t number, const std::function<void()>& check) = 0;
  // Tells the other ranks that this rank cannot continue.
  virtual void Abandon(const std::string& reason) = 0;
};

// Null in a process that has not joined other ranks.
Communicator* CurrentCommunicator();
void SetCommunicator(Communicator* communicator);

int Rank();
int WorldSize();

}  // namespace oarlock::distributed
