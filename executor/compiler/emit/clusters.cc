#include "executor/compiler/emit/clusters.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

namespace oarlock {
namespace {

// The edges that one search may follow.
constexpr int kSearchBudget = 1024;

}  // namespace

Clusters::Clusters(int vertices, std::vector<Edge> edges)
    : edges_(std::move(edges)), parent_(vertices), visited_(vertices) {
  std::iota(parent_.begin(), parent_.end(), 0);
  position_ = parent_;
  for (auto& links : links_) links.resize(vertices);
  for (int edge = 0; edge < std::ssize(edges_); ++edge) {
    links_[kDown][edges_[edge].from].push_back(edge);
    links_[kUp][edges_[edge].to].push_back(edge);
  }
}

int Clusters::Find(int vertex) {
  while (parent_[vertex] != vertex) vertex = parent_[vertex] = parent_[parent_[vertex]];
  return vertex;
}

Clusters::Numbers Clusters::Between(int a, int b) {
  if (position_[a] > position_[b]) std::swap(a, b);
  const Direction direction = links_[kDown][a].size() < links_[kUp][b].size() ? kDown : kUp;
  if (direction == kUp) std::swap(a, b);
  Numbers between;
  for (const int edge : links_[direction][a]) {
    if (Neighbour(edge, direction) == b) between.push_back(edge);
  }
  return between;
}

// Collects in `found` the clusters that `start` reaches and that lie between it and `goal` in the
// topological order. Returns false if one of them leads to `goal`, or if the budget runs out.
bool Clusters::Search(int start, int goal, Direction direction, Numbers& found) {
  ++searches_;
  int budget = kSearchBudget;
  for (int next = -1; next < std::ssize(found); ++next) {
    for (const int edge : links_[direction][next < 0 ? start : found[next]]) {
      const int other = Neighbour(edge, direction);
      if (--budget < 0 || (other == goal && next >= 0)) return false;
      const bool between = direction == kDown ? position_[other] < position_[goal]
                                              : position_[other] > position_[goal];
      if (between && other != start && std::exchange(visited_[other], searches_) != searches_)
        found.push_back(other);
    }
  }
  return true;
}

int Clusters::Merge(int a, int b) {
  if (position_[a] > position_[b]) std::swap(a, b);
  // What leads to `b` must come before the merged cluster, and what follows from `a` after it.
  Numbers before;
  Numbers after;
  if (!Search(b, a, kUp, before) || (!before.empty() && !Search(a, b, kDown, after))) return -1;
  Numbers positions = {position_[a], position_[b]};
  for (Numbers* moved : {&before, &after}) {
    std::sort(moved->begin(), moved->end(),
              [&](int x, int y) { return position_[x] < position_[y]; });
    for (const int cluster : *moved) positions.push_back(position_[cluster]);
  }
  std::sort(positions.begin(), positions.end());
  for (size_t i = 0; i < before.size(); ++i) position_[before[i]] = positions[i];
  for (size_t i = 0; i < after.size(); ++i) position_[after[i]] = positions[before.size() + 2 + i];
  position_[a] = positions[before.size()];

  parent_[b] = a;
  for (const Direction direction : {kDown, kUp}) {
    Numbers& links = links_[direction][a];
    Numbers others = std::exchange(links_[direction][b], {});
    if (links.size() < others.size()) std::swap(links, others);
    links.insert(links.end(), others.begin(), others.end());
    if (std::cmp_less(links.size(), kSearchBudget))
      links.EraseIf([&](int edge) { return Neighbour(edge, direction) == a; });
  }
  return a;
}

std::vector<int> Clusters::Sorted(std::span<const int64_t> priorities) {
  std::vector<int> waiting(parent_.size());
  for (const Edge& edge : edges_) {
    if (Find(edge.from) != Find(edge.to)) ++waiting[Find(edge.to)];
  }
  using Entry = std::pair<int64_t, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  for (int cluster = 0; cluster < std::ssize(parent_); ++cluster) {
    if (parent_[cluster] == cluster && waiting[cluster] == 0)
      ready.emplace(priorities[cluster], cluster);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const int edge : links_[kDown][order.back()]) {
      const int next = Neighbour(edge, kDown);
      if (next != order.back() && --waiting[next] == 0) ready.emplace(priorities[next], next);
    }
  }
  return order;
}

}  // namespace oarlock
