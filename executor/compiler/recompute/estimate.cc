#include "executor/compiler/recompute/estimate.h"

#include <algorithm>

#include "executor/compiler/ir/lifetime.h"

namespace oarlock {
namespace {

// With fusion, a value is assumed never to reach memory if it lives for fewer ops than this, and
// all of them are elementwise ops or reductions.
constexpr int kLongestTemporary = 64;

// Goes through the entries in the order that Rewrite would give them.
class MemorySimulation {
 public:
  MemorySimulation(const Tape& tape, const Decisions& decisions)
      : tape_(tape), decisions_(decisions), lives_(2 * static_cast<size_t>(tape.size())) {
    std::vector<bool> done(tape.size());
    for (int index = 0; index < tape.size(); ++index) {
      const Tape::Entry& entry = tape.entries()[index];
      for (size_t i = 0; !entry.forward && i < entry.inputs.size(); ++i) {
        for (const int missing : tape.Missing(entry.inputs[i], decisions, done)) Restore(missing);
      }
      Step(entry, lives_[index], !entry.forward);
    }
  }

  Estimate Result(bool fused) {
    for (Lifetime& life : lives_) {
      if (fused && life.last - life.first < kLongestTemporary &&
          barriers_[life.last + 1] == barriers_[life.first])
        life.bytes = 0;
      // A tile program writes over an input that dies.
      if (life.last > life.first && barriers_[life.last + 1] == barriers_[life.last]) --life.last;
    }
    return {MostLiveBytes(lives_), nanoseconds_};
  }

 private:
  int now() const { return static_cast<int>(barriers_.size()) - 1; }

  void Step(const Tape::Entry& entry, Lifetime& life, bool late) {
    for (const int input : entry.inputs)
      lives_[late && decisions_[input] != Decision::kKept ? tape_.size() + input : input].last =
          now();
    life = {entry.bytes, now(), now()};
    barriers_.push_back(barriers_.back() +
                        (entry.value->producer->def->Is(kElementwise | kReduction) ? 0 : 1));
  }

  void Restore(int index) {
    const Tape::Entry& entry = tape_.entries()[index];
    if (decisions_[index] == Decision::kRecomputed) {
      nanoseconds_ += entry.nanoseconds;
      return Step(entry, lives_[tape_.size() + index], true);
    }
    lives_.push_back({entry.bytes / 8, lives_[index].first, now()});
    lives_[tape_.size() + index] = {entry.bytes, now(), now()};
    barriers_.push_back(barriers_.back() + 1);
  }

  const Tape& tape_;
  const Decisions& decisions_;
  // The lifetimes of the entries, then of their restored copies, then of the packed masks.
  std::vector<Lifetime> lives_;
  // For each op, how many earlier ops cannot be part of a tile program.
  std::vector<int> barriers_ = {0};
  double nanoseconds_ = 0;
};

}  // namespace

Estimate EstimateRoot(const Tape& root, const Decisions& decisions, bool fused) {
  return MemorySimulation(root, decisions).Result(fused);
}

}  // namespace oarlock
