#include "executor/compiler/recompute/checkpoints.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "executor/compiler/recompute/choose.h"
#include "executor/compiler/recompute/estimate.h"

namespace oarlock {
namespace {

// The prices to try, from one that recomputes only short chains of arithmetic to one that
// recomputes everything. A product with an inner size of 64 is recomputed at 2.5 and below, and a 3
// x 3 convolution of 512 channels at 0.03 and below.
constexpr std::array kPrices = {8.0, 2.0, 0.5, 0.125, 0.03, 0.004};

struct TradeOff {
  Estimate estimate;
  Decisions decisions;
};

class Partitioner {
 public:
  explicit Partitioner(const Tape& tape)
      : last_reader_(tape.size()), live_bytes_(tape.size() + 1), needed_bytes_(tape.size() + 1) {
    for (int index = 0; index < tape.size(); ++index) {
      const Tape::Entry& entry = tape.entries()[index];
      const bool own = entry.forward && !(entry.repeatable && entry.value->producer->early);
      needed_bytes_[index + 1] = needed_bytes_[index] + (own && entry.needed ? entry.bytes : 0);
      last_reader_[index] = index;
      if (!entry.forward) continue;
      end_ = index + 1;
      for (const int input : entry.inputs) last_reader_[input] = index;
    }
    for (int index = 0; index < tape.size(); ++index) {
      live_bytes_[index + 1] += tape.entries()[index].bytes;
      live_bytes_[last_reader_[index] + 1] -= tape.entries()[index].bytes;
    }
    std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
  }

  // Where each of about `count` sections ends. Each holds about the same share of what backward
  // needs.
  std::vector<int> Ends(int count) const {
    const int64_t share = needed_bytes_[end_] / count;
    std::vector<int> ends;
    for (int begin = 0; needed_bytes_[end_] - needed_bytes_[begin] > share * 3 / 2;
         ends.push_back(begin)) {
      const int64_t start = needed_bytes_[begin++];
      while (needed_bytes_[begin] - start < share / 2) ++begin;
      for (int other = begin; other < end_ && needed_bytes_[other] - start <= share * 3 / 2;
           ++other) {
        if (live_bytes_[other] <= live_bytes_[begin]) begin = other;
      }
    }
    ends.push_back(end_);
    return ends;
  }

  std::vector<bool> Crossing(const std::vector<int>& ends) const {
    std::vector<bool> crossing(last_reader_.size());
    int index = 0;
    for (const int end : ends) {
      for (; index < end; ++index) crossing[index] = last_reader_[index] >= end;
    }
    return crossing;
  }

 private:
  int end_ = 0;                   // The index just past the forward pass's last entry.
  std::vector<int> last_reader_;  // For each entry, its last reader in the forward pass.
  // At the point just before each entry, `live_bytes_` is the bytes that the forward pass has yet
  // to read, and `needed_bytes_` is the bytes so far that backward needs.
  Ints live_bytes_;
  Ints needed_bytes_;
};

// Lowers the price of one section after another, wherever that lowers the peak.
void Descend(const Tape& tape, bool fused, const Partitioner& partitioner, int sections,
             TradeOff best, std::vector<TradeOff>& found) {
  const std::vector<int> ends = partitioner.Ends(sections);
  const std::vector<bool> crossing = partitioner.Crossing(ends);
  for (const double price : kPrices) {
    if (sections == 1 && price < kEchoPrice) break;
    const Decisions cut = ChooseDecisions(tape, {Recompute::kAuto, price}, crossing);
    int begin = 0;
    for (const int end : ends) {
      Decisions decisions = best.decisions;
      std::copy(cut.begin() + begin, cut.begin() + end, decisions.begin() + begin);
      begin = end;
      if (decisions == best.decisions) continue;
      const Estimate estimate = EstimateRoot(tape, decisions, fused);
      if (estimate.peak_bytes < best.estimate.peak_bytes)
        best = found.emplace_back(TradeOff{estimate, std::move(decisions)});
    }
  }
}

}  // namespace

std::vector<Decisions> FindTradeOffs(const Tape& root, bool fused, int most) {
  TradeOff plain{{}, ChooseDecisions(root, {})};
  plain.estimate = EstimateRoot(root, plain.decisions, fused);
  const Partitioner partitioner(root);
  const auto needed = std::ranges::count_if(
      root.entries(), [](const Tape::Entry& entry) { return entry.forward && entry.needed; });
  std::vector<TradeOff> found;
  // If all values are alike, the best number of sections is the square root of the number of
  // values. Try up to three times that.
  for (int sections = 1; sections <= needed && int64_t{sections} * sections <= 9 * needed;
       sections *= 2)
    Descend(root, fused, partitioner, sections, plain, found);
  if (found.empty()) return {};

  std::ranges::stable_sort(found, {}, [](const TradeOff& way) {
    return std::pair(way.estimate.peak_bytes, way.estimate.nanoseconds);
  });
  std::vector<Decisions> choices;
  for (int left = most; left > 0; --left) {
    // The time limits lie closer together near zero, where a little time frees much memory.
    const double limit = found.front().estimate.nanoseconds * std::pow(1.0 * left / most, 1.5);
    const auto way = std::ranges::find_if(
        found, [&](const TradeOff& way) { return way.estimate.nanoseconds <= limit; });
    if (way != found.end() && (choices.empty() || choices.back() != way->decisions))
      choices.push_back(way->decisions);
  }
  return choices;
}

}  // namespace oarlock
