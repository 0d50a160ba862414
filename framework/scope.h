// A scope holds the values of persistable variables from one run to the next.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/claim.h"
#include "framework/tensor.h"

namespace oarlock {

// A variable's elements on a device, where they stay from run to run.
class DeviceCopy {
 public:
  virtual ~DeviceCopy() = default;
  virtual void CopyTo(const Tensor& host) const = 0;
};

using NamedTensors = std::map<std::string, Tensor>;

// Any thread may call any method, and run any program on a scope. Each call sees the state between
// two runs; see claim.h.
class Scope {
 public:
  struct Entry {
    Tensor tensor;
    std::shared_ptr<DeviceCopy> copy = {};
    bool copy_is_newer = false;
    // The stamp of the call of Set that gave the value, or 0 if a run has written it since.
    uint64_t set_at = 0;
    // The Var::origin of the variable in each startup program that has run here.
    std::vector<uint64_t> started = {};

    // Brings the tensor's elements up to date.
    void Refresh() {
      if (copy_is_newer) copy->CopyTo(tensor);
      copy_is_newer = false;
    }
    void Replace(Tensor value) {
      tensor = std::move(value);
      copy.reset();
      copy_is_newer = false;
      set_at = 0;
    }
  };

  // The random stream of the library's internal scopes. They must not take a stream number, since
  // that would change the random numbers of the user's scopes.
  static constexpr int64_t kNoStreamYet = -1;

  Scope();
  explicit Scope(int64_t random_stream);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  bool Has(std::string_view name) const;
  std::vector<std::string> Names() const;
  // A copy of the value, or no tensor if the variable has none.
  Tensor Find(std::string_view name) const;
  // Returns copies of the named variables that have a value, as one consistent snapshot.
  NamedTensors FindAll(std::vector<std::string> names, const Poll& poll = {}) const;
  // Later runs update the tensor in place. Setting an empty Tensor removes the variable's value.
  void Set(std::string_view name, Tensor tensor);
  // Sets all of the values atomically, or none on failure. See executor/runtime/first_values.h for
  // `outlast_startup`.
  void SetAll(NamedTensors values, const Poll& poll = {}, bool outlast_startup = true);

  // The remaining methods require the caller to hold a claim on the variable.

  // The value itself, or no tensor.
  Tensor Peek(std::string_view name) const;
  // For executors, which look a name up once: an entry stays at its address for the scope's life,
  // and is read or written under LockTables. No two scopes ever have the same id.
  Entry& EntryWhileLocked(std::string_view name);
  uint64_t id() const { return id_; }

  // The scope's position in the order in which scopes were made or seeded; see random_state.h. It
  // is guarded by LockTables.
  mutable int64_t random_stream;

 private:
  uint64_t id_;
  mutable std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace oarlock
