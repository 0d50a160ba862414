// Chooses between keeping and recomputing by a minimum cut. Each value is two vertices, one for
// computing it and one for having it:
//
//   source --time--> compute --bytes--> have --> sink, if backward needs it
//                                         \----> compute, of each value that is made from it
//
// The sink's side of a cut is the backward pass. It must have the values that it needs, and the
// inputs of those that it recomputes. A value whose `compute` is on that side is recomputed, and
// the cut pays for its time. A value with only its `have` on that side is kept, and the cut pays
// for its bytes, once however many nodes read it. A product's gradient reads the product's inputs
// and not its result, so the product is never run again for the sake of its own gradient.
#include "executor/compiler/recompute/choose.h"

#include <algorithm>

#include "executor/compiler/recompute/min_cut.h"
#include "framework/program/handles.h"
#include "operators/tensor/bits.h"

namespace oarlock {
namespace {

enum class Repeating : uint8_t { kNever, kIfItPays, kAlways };

Repeating RuleFor(const Tape::Entry& entry, const Pricing& pricing) {
  using enum Repeating;
  if (!entry.repeatable) return kNever;
  const Node& node = *entry.value->producer;
  if (node.early) return pricing.IsCostBased() ? kIfItPays : kAlways;
  const unsigned traits = node.def->traits | node.source->def->traits;
  const bool mirrors = pricing.policy == Recompute::kMirror || pricing.policy == Recompute::kEcho;
  if (mirrors && (traits & kRandom) != 0) return kNever;
  if (const auto forced = node.source->force_mirroring) return *forced ? kAlways : kNever;
  // An op that can fail is not recomputed, since in backward it would delay the commit; see
  // HoldsBackCommit.
  const unsigned barred = mirrors ? kCanFail | kCostly : kCanFail;
  if ((traits & barred) != 0 || (mirrors && node.def == ops::kConcat)) return kNever;
  if (pricing.policy == Recompute::kMirror) return kAlways;
  return pricing.IsCostBased() ? kIfItPays : kNever;
}

// A smaller mask does not pay for the two instructions that pack and unpack it.
constexpr int64_t kSmallestPackedMask = 64;

bool WorthPacking(const Tape::Entry& entry, const Pricing& pricing) {
  return pricing.IsCostBased() && entry.forward && entry.value->dtype == DType::kBool &&
         entry.bytes >= kSmallestPackedMask;
}

// A chain of cheap ops may bypass many costly ones, as an LSTM's cell state does. If it were
// recomputed, all of it would be live at once. So a value of the chain is kept once the chain has
// bypassed costly ops this many times.
constexpr int kMostBypasses = 2;

std::vector<bool> BreaksInChains(const Tape& tape) {
  std::vector<bool> breaks(tape.size());
  std::vector<int> passings(tape.size());
  std::vector<bool> cheap(tape.size());
  int last_costly = -1;
  for (int index = 0; index < tape.size(); ++index) {
    const Tape::Entry& entry = tape.entries()[index];
    cheap[index] = RuleFor(entry, {Recompute::kEcho}) != Repeating::kNever;
    if (entry.repeatable && entry.value->producer->def->Is(kCostly)) last_costly = index;
    for (const int input : entry.inputs) {
      if (!cheap[index] || !cheap[input]) continue;
      const int count = passings[input] + (input < last_costly ? 1 : 0);
      breaks[input] = breaks[input] || count > kMostBypasses;
      if (!breaks[input]) passings[index] = std::max(passings[index], count);
    }
  }
  return breaks;
}

// Capacities count sixteenths of a byte.
int64_t Capacity(double bytes) {
  return static_cast<int64_t>(
      std::min(bytes * 16, static_cast<double>(FlowNetwork::kUncuttable >> 10)));
}

}  // namespace

Decisions ChooseDecisions(const Tape& tape, const Pricing& pricing) {
  return ChooseDecisions(tape, pricing, BreaksInChains(tape));
}

Decisions ChooseDecisions(const Tape& tape, const Pricing& pricing,
                          const std::vector<bool>& pinned) {
  const auto compute = [](int entry) { return 2 * entry + 2; };
  const auto have = [](int entry) { return 2 * entry + 3; };
  FlowNetwork network(compute(tape.size()));
  for (int index = 0; index < tape.size(); ++index) {
    const Tape::Entry& entry = tape.entries()[index];
    Repeating rule = RuleFor(entry, pricing);
    if (rule == Repeating::kIfItPays && pinned[index]) rule = Repeating::kNever;
    const int64_t bytes = Capacity(static_cast<double>(
        WorthPacking(entry, pricing) ? BitsType(entry.value->shape).Bytes() : entry.bytes));
    if (rule == Repeating::kNever) {
      if (!entry.needed) network.AddEdge(FlowNetwork::kSource, have(index), bytes);
      continue;
    }
    const bool always = rule == Repeating::kAlways;
    if (!always)
      network.AddEdge(FlowNetwork::kSource, compute(index),
                      Capacity(entry.nanoseconds * pricing.price));
    // The extra unit breaks ties: a mask goes back to backward unless keeping it frees something.
    const bool early = entry.value->producer->early;
    network.AddEdge(compute(index), have(index),
                    always ? FlowNetwork::kUncuttable : bytes + (early ? 1 : 0));
    for (const int input : entry.inputs)
      network.AddEdge(have(input), compute(index), FlowNetwork::kUncuttable);
    if (entry.needed || (always && entry.stacked))
      network.AddEdge(have(index), FlowNetwork::kSink, FlowNetwork::kUncuttable);
  }

  const std::vector<bool> in_backward = network.SinkSide();
  Decisions decisions(tape.size(), Decision::kKept);
  for (int index = 0; index < tape.size(); ++index) {
    if (in_backward[compute(index)]) {
      decisions[index] = Decision::kRecomputed;
    } else if (WorthPacking(tape.entries()[index], pricing)) {
      decisions[index] = Decision::kKeptAsBits;
    }
  }
  return decisions;
}

}  // namespace oarlock
