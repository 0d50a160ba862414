#include "executor/distributed/protocol.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "framework/platform/float_mode.h"
#include "operators/distributed/exchange.h"

namespace oarlock::distributed {
namespace {

// Combines `next` into `results`, with the semantics of the elementwise ops of the same names.
template <class T>
void Combine(Collective collective, T* results, const T* next, int64_t count) {
  const auto by = [&](const auto& function) {
    std::transform(results, results + count, next, results,
                   [&](T a, T b) { return static_cast<T>(function(a, b)); });
  };
  switch (collective) {
    case Collective::kProduct:
      return by(std::multiplies());
    case Collective::kMaximum:
      return by([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case Collective::kMinimum:
      return by([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    default:
      return by(std::plus());
  }
}

}  // namespace

Protocol::Protocol(Transport& transport, Pause pause)
    : transport_(transport),
      pause_(std::move(pause)),
      rank_(transport.rank()),
      headers_(transport.size()) {
  for (int turn = 1; turn < transport.size(); ++turn)
    others_.push_back((rank_ + turn) % transport.size());
}

void Protocol::Complete() {
  for (std::vector<int> open; !(open = transport_.Progress()).empty();) pause_(open);
}

void Protocol::QueuePrefetch(Header header, const std::string& text) {
  text.copy(header.text.data(), header.text.size() - 1);
  headers_[rank_] = header;
  for (const int other : others_) {
    transport_.Receive(other, std::as_writable_bytes(std::span(&headers_[other], 1)));
    transport_.Send(other, std::as_bytes(std::span(&headers_[rank_], 1)));
  }
}

void Protocol::Agree(const Exchange& exchange) {
  QueuePrefetch({false, Digest(exchange.what), exchange.weights, {}}, exchange.what);
  while (true) {
    const std::vector<int> open = transport_.Progress();
    for (const int other : others_) {
      const Header& theirs = headers_[other];
      if (std::ranges::count(open, other) > 0) continue;
      if (theirs.has_stopped && theirs.text[0] != '\0')
        Fail(ErrorKind::kState, "rank ", other, " has failed: ", theirs.text.data());
      if (theirs.has_stopped) {
        Fail(ErrorKind::kState, "rank ", other, " has ended, while rank ", rank_, " is at ",
             exchange.what, "; all ranks must take the same number of steps");
      }
      if (theirs.what_digest != headers_[rank_].what_digest) {
        Fail(ErrorKind::kState,
             "the ranks differ in their programs, shapes or numbers of steps: rank ", rank_,
             " is at ", exchange.what, ", but rank ", other, " is at ", theirs.text.data());
      }
      if (theirs.weights != exchange.weights) {
        Fail(ErrorKind::kState, "ranks ", rank_, " and ", other,
             " have different weights or seeds at ", exchange.what,
             "; after the startup program, all must set the same values and seed, and have the "
             "same optimizer and rate");
      }
    }
    if (open.empty()) return;
    pause_(open);
  }
}

std::span<std::byte> Protocol::Part(int rank) const {
  const auto start = [&](int64_t part) {
    return data_.size() * part / std::ssize(headers_) * ItemSize(data_.dtype());
  };
  return data_.bytes().subspan(start(rank), start(rank + 1) - start(rank));
}

void Protocol::ShareParts() {
  for (const int other : others_) {
    transport_.Receive(other, Part(other));
    transport_.Send(other, Part(rank_));
  }
  Complete();
}

void Protocol::Reduce(const Exchange& exchange) {
  const std::span<std::byte> own = Part(rank_);
  const int64_t ranks = std::ssize(headers_);
  if (const int64_t needed = ranks * std::ssize(own); !received_ || received_.size() < needed)
    received_ = Tensor({DType::kUInt8, {needed}});
  const auto term = [&](int rank) {
    return received_.bytes().subspan(rank * own.size(), own.size());
  };
  for (const int other : others_) {
    transport_.Receive(other, term(other));
    transport_.Send(other, Part(other));
  }
  std::ranges::copy(own, term(rank_).begin());
  Complete();

  std::ranges::copy(term(0), own.begin());
  const FloatMode mode;
  VisitDType(data_.dtype(), [&]<class T>(T) {
    const std::span results(reinterpret_cast<T*>(own.data()), own.size() / sizeof(T));
    for (int rank = 1; rank < ranks; ++rank)
      Combine(exchange.collective, results.data(), reinterpret_cast<T*>(term(rank).data()),
              std::ssize(results));
    if constexpr (std::is_floating_point_v<T>) {
      if (exchange.collective != Collective::kAverage) return;
      const auto share = static_cast<T>(1 / static_cast<double>(ranks));
      for (T& result : results) result *= share;
    }
  });
}

void Protocol::Run(const Exchange& exchange) {
  Agree(exchange);
  data_ = exchange.data;
  if (exchange.collective == Collective::kBroadcast) {
    // The root scatters the parts and the ranks then share them, so that the root sends little more
    // than any other rank.
    if (rank_ != exchange.root) transport_.Receive(exchange.root, Part(rank_));
    for (const int other : others_) {
      if (rank_ == exchange.root) transport_.Send(other, Part(other));
    }
    Complete();
  } else if (exchange.collective != Collective::kGather) {
    Reduce(exchange);
  }
  ShareParts();
  data_ = {};
}

bool Protocol::Leave(const std::string& reason) {
  QueuePrefetch({true, 0, 0, {}}, reason);
  Complete();
  return std::ranges::all_of(
      headers_, [](const Header& header) { return header.has_stopped && header.text[0] == '\0'; });
}

}  // namespace oarlock::distributed
