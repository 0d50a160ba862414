#include "framework/scope.h"

#include <algorithm>
#include <utility>

#include "framework/bools.h"
#include "framework/platform/fork.h"
#include "framework/random_state.h"
#include "framework/stamp.h"

namespace oarlock {

Scope::Scope() : Scope(NewRandomStream()) {}
Scope::Scope(int64_t random_stream) : random_stream(random_stream), id_(NewStamp()) {}

bool Scope::Has(std::string_view name) const {
  const auto lock = LockTables();
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.tensor;
}

std::vector<std::string> Scope::Names() const {
  const auto lock = LockTables();
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (entry.tensor) names.push_back(name);
  }
  return names;
}

Tensor Scope::Find(std::string_view name) const {
  const NamedTensors found = FindAll({std::string(name)});
  return found.empty() ? Tensor() : found.begin()->second;
}

NamedTensors Scope::FindAll(std::vector<std::string> names, const Poll& poll) const {
  std::ranges::sort(names);
  const Uses uses{std::move(names)};
  const Claim claim(*this, uses, poll);
  NamedTensors copies;
  for (const std::string& name : uses.all) {
    if (const Tensor value = Peek(name)) copies[name] = value.Clone();
  }
  return copies;
}

void Scope::Set(std::string_view name, Tensor tensor) {
  SetAll({{std::string(name), std::move(tensor)}});
}

void Scope::SetAll(NamedTensors values, const Poll& poll, bool outlast_startup) {
  Uses uses;
  for (auto& [name, value] : values) {
    uses.all.push_back(name);
    value = WithPlainBools(std::move(value));
  }
  uses.written = uses.all;
  Claim claim(*this, uses, poll);
  claim.BeginWriting(poll);
  const auto lock = LockTables();
  // Create all entries first, so that running out of memory leaves every value unchanged.
  for (const std::string& name : uses.all) EntryWhileLocked(name);
  for (auto& [name, value] : values) {
    Entry& entry = EntryWhileLocked(name);
    entry.Replace(std::move(value));
    if (outlast_startup) entry.set_at = NewStamp();
  }
}

Tensor Scope::Peek(std::string_view name) const {
  const auto lock = LockTables();
  const auto found = entries_.find(name);
  if (found == entries_.end()) return {};
  found->second.Refresh();
  return found->second.tensor;
}

Scope::Entry& Scope::EntryWhileLocked(std::string_view name) {
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second : entries_[std::string(name)];
}

}  // namespace oarlock
