// The values that lowering has given to a program's variables, each with the time when it did so.
#pragma once

#include <limits>
#include <vector>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

class Bindings {
 public:
  static constexpr int kNow = std::numeric_limits<int>::max();

  explicit Bindings(size_t vars) : latest_(vars, kNone) {}

  // The number of bindings so far.
  int time() const { return static_cast<int>(log_.size()); }

  // Variables are named by their indices.
  void Bind(int var, GraphValue* value) {
    log_.push_back({var, value, latest_[var]});
    latest_[var] = time() - 1;
  }

  // The value that the variable had at that time, or null.
  GraphValue* Find(int var, int at = kNow) const {
    int entry = latest_[var];
    while (entry >= at) entry = log_[entry].earlier;
    return entry == kNone ? nullptr : log_[entry].value;
  }

  // Forgets all bindings from that time on.
  void Rewind(int to) {
    for (; time() > to; log_.pop_back()) latest_[log_.back().var] = log_.back().earlier;
  }

  // The variable that was bound at that time.
  int VarAt(int at) const { return log_[at].var; }

 private:
  static constexpr int kNone = -1;

  struct Entry {
    int var;
    GraphValue* value;
    int earlier;  // The variable's entry before this one.
  };

  std::vector<Entry> log_;
  std::vector<int> latest_;
};

}  // namespace oarlock
