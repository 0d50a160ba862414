// Messages between ranks. The MPI plug-in provides them. One thread makes all of the calls.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace oarlock::distributed {

class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // The ranks on this machine, this one included, in order.
  virtual std::vector<int> Neighbours() const = 0;

  // These only begin a transfer, and the bytes must stay until it has ended. From one rank to
  // another, messages arrive in the order sent.
  virtual void Send(int to, std::span<const std::byte> bytes) = 0;
  virtual void Receive(int from, std::span<std::byte> bytes) = 0;
  // Advances the transfers without waiting. Returns the ranks with which a transfer is still open.
  virtual std::vector<int> Progress() = 0;

  // Every rank calls it, with no transfer open.
  virtual void Close() = 0;
};

}  // namespace oarlock::distributed
