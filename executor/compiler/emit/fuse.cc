// Fusion groups calls into tile programs and the epilogues of matrix products:
//
//   p = product(x, w)
//   h = tanh(p)                  h = product+epilogue(x, w)
//   e = exp(y)            =>
//   s = sum(e, last axis)
//   z = e / s                    z = fused(y)
//
// It matches no patterns. Any calls that can share a tile program's rows, as fusion/tile_rules.h
// defines it, may be merged. Softmax, a norm, a cell's gates and an optimizer's update all fuse by
// that one rule.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/compiler/emit/clusters.h"
#include "executor/compiler/passes.h"
#include "executor/device.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock {
namespace {

// A wider row of temporaries would not stay in any cache.
constexpr int64_t kWidestFusedRow = 1 << 16;
// A tile program that reduces columns can be split among threads only by the reduction's blocks of
// rows. So work of more elements than kWorthThreads is fused with such a reduction only if at least
// kEnoughPieces parallel pieces remain.
constexpr int64_t kWorthThreads = 1 << 16;
constexpr int64_t kEnoughPieces = 4;
// Unrelated calls up to this size share an instruction, to share its overhead.
constexpr int64_t kNegligible = 16;
// An optimizer's update as an epilogue may delay the product, which keeps the product's operands
// alive instead of its result. It is fused only if they are at most this many times as large.
constexpr int64_t kOperandsPerResult = 4;
// A product with several readers takes the first as its epilogue only if it has at least this many
// elements. A result of that size would have left L2 before a second pass read it.
constexpr int64_t kLargeResult = 1 << 18;

// In a plan that recomputes, work of more elements than this is not delayed to share a pass.
constexpr int64_t kWorthKeepingInPlace = 256;

// The writers of a concat with more parts than this are chained by ordering edges, which avoids an
// edge from every part to every reader.
constexpr size_t kMostFusedParts = 32;
// As Flow::buffer, marks an edge that only orders two calls and forbids fusing them.
constexpr int kOrderOnly = -1;

struct Updates {
  std::unordered_map<int, int> old_buffers;  // Maps a persistable's new buffer to its old one.
  bool early = false;
};

class Fuser {
 public:
  // `batch` is the number of rows that a loop's threads would share, or 0 outside loops.
  Fuser(CallBlock& block, int64_t batch, const DeviceBackend& backend)
      : backend_(backend), block_(block), groups_(block.groups), batch_(batch), clusters_(Link()) {
    int barriers = 0;
    members_.reserve(groups_.size());
    for (int index = 0; index < std::ssize(groups_); ++index) {
      members_.push_back(Describe(index));
      barriers_before_.push_back(barriers);
      barriers += members_.back().rows.empty() ? 1 : 0;
      recomputes_ |= batch_ == 0 && Source(index).recomputed;
    }
  }

  void Run(const Updates& updates) {
    // Merge from the last edge to the first, so that a call fuses with its consumer rather than
    // with its producer. Otherwise the first ops of a gradient would fuse into the forward pass,
    // which would then have to keep their results.
    for (auto edge = flows_.rbegin(); edge != flows_.rend(); ++edge)
      MergeTiles(edge->writer, edge->reader);
    for (const auto& [first, second] : siblings_) MergeTiles(first, second);
    for (const Flow& flow : flows_) MergeEpilogue(flow);
    // Unrelated calls share an instruction, but not across an effect, which might then have to wait
    // for the last of them: an exchange of gradients would start only after backward.
    int previous = -1;
    for (int index = 0; index < std::ssize(groups_); ++index) {
      if (HasEffects(groups_[index])) previous = -1;
      const Cluster& cluster = members_[clusters_.Find(index)];
      if (cluster.rows.empty() || (batch_ == 0 && cluster.size > kNegligible)) continue;
      if (previous >= 0) MergeTiles(previous, index);
      previous = index;
    }
    Rebuild(updates);
  }

 private:
  // A dataflow edge: one call writes a buffer that another reads.
  struct Flow {
    int writer;
    int reader;
    int buffer;
  };
  struct Cluster {
    Clusters::Numbers calls;
    Ints rows;  // The row counts that it can be tiled by. Empty if it is not a tile program.
    int64_t reduced_rows = 0;
    int64_t size = 0;  // The elements of its largest operand.
  };

  Clusters Link() {
    std::pmr::unordered_map<int, Clusters::Numbers> writers(&allocator_);
    std::pmr::unordered_map<int, int> last_reader(&allocator_);
    int last_effect = -1;
    for (int index = 0; index < std::ssize(groups_); ++index) {
      const Group& group = groups_[index];
      ForEachRead(group, [&](int buffer) {
        const auto [previous, first] = last_reader.try_emplace(buffer, index);
        if (!first && previous->second == index) return;
        const Clusters::Numbers& parts = writers[buffer];
        if (parts.size() <= kMostFusedParts) {
          for (const int writer : parts) flows_.push_back({writer, index, buffer});
        } else {
          for (size_t i = 1; first && i < parts.size(); ++i)
            flows_.push_back({parts[i - 1], parts[i], kOrderOnly});
          flows_.push_back({parts.back(), index, kOrderOnly});
        }
        if (!first && ReadsAll(group, buffer) && ReadsAll(groups_[previous->second], buffer))
          siblings_.emplace_back(previous->second, index);
        previous->second = index;
        readers_[buffer].push_back(index);
      });
      ForEachWrite(group, [&](int buffer) { writers[buffer].push_back(index); });
      if (!HasEffects(group)) continue;
      if (last_effect >= 0) flows_.push_back({last_effect, index, kOrderOnly});
      last_effect = index;
    }
    // Sort by writer, and each writer's edges from its last reader to its first.
    std::stable_sort(flows_.begin(), flows_.end(), [](const Flow& a, const Flow& b) {
      return std::pair(a.writer, b.reader) < std::pair(b.writer, a.reader);
    });
    std::vector<Clusters::Edge> edges;
    edges.reserve(flows_.size());
    for (const Flow& flow : flows_) edges.push_back({flow.writer, flow.reader});
    return {static_cast<int>(groups_.size()), std::move(edges)};
  }

  static bool HasEffects(const Group& group) {
    if (group.nested != nullptr) return group.nested->has_effects;
    return group.calls[0].def != nullptr && group.calls[0].def->Is(kHasEffects);
  }

  // Whether the call makes a pass over the buffer that would be worth sharing.
  static bool ReadsAll(const Group& group, int buffer) {
    return group.nested == nullptr &&
           std::any_of(group.calls[0].inputs.begin(), group.calls[0].inputs.end(),
                       [&](const Operand& input) {
                         return input.buffer == buffer && input.size() == input.buffer_size &&
                                input.size() > kNegligible;
                       });
  }

  const PrimitiveCall& CallAt(int index) const { return groups_[index].calls[0]; }

  const Op& Source(int index) const {
    static const Op kOfThePlanner = {.role = Role::kUpdate};
    const Op* source = groups_[index].sources[0];
    return source != nullptr ? *source : kOfThePlanner;
  }

  // Whether merging the clusters would undo the saving of recomputation, which frees memory only if
  // it stays where it was put. So forward work is never fused with later work, and recomputation is
  // never fused across a barrier, that is, a call that is not a tile program. In such a plan, other
  // large work does not cross barriers either: a long sum would wait for its last term, and keep
  // all of the other terms alive.
  bool MovesRecomputation(const Cluster& x, const Cluster& y) const {
    if (!recomputes_) return false;
    const auto either = [&](const auto& holds) {
      return std::pair(std::ranges::any_of(x.calls, holds), std::ranges::any_of(y.calls, holds));
    };
    const auto forward = either([&](int call) { return Source(call).role == Role::kForward; });
    const auto again = either([&](int call) { return Source(call).recomputed; });
    const auto [first, second] = std::minmax(x.calls.front(), y.calls.front());
    const bool large = !x.rows.empty() && std::max(x.size, y.size) > kWorthKeepingInPlace;
    return forward.first != forward.second ||
           ((again.first || again.second || large) &&
            barriers_before_[second] != barriers_before_[first + 1]);
  }

  Cluster Describe(int index) const {
    Cluster cluster{{index}};
    if (groups_[index].kind != Group::Kind::kSingle) return cluster;
    const PrimitiveCall& call = CallAt(index);
    if (backend_.CanFuse(call)) cluster.rows = RowChoices(call);
    if (cluster.rows.empty()) return cluster;
    cluster.reduced_rows = ReducedRows(call);
    cluster.size = call.inputs[0].size();
    // In a loop, keep only the row counts that are multiples of the batch size, if there are any,
    // since only those let threads split the batch.
    const auto splits_batch = [&](int64_t rows) { return batch_ > 0 && rows % batch_ != 0; };
    if (!std::all_of(cluster.rows.begin(), cluster.rows.end(), splits_batch))
      cluster.rows.EraseIf(splits_batch);
    return cluster;
  }

  bool StaysInRows(const Flow& flow, int64_t rows) const {
    const PrimitiveCall& writer = CallAt(flow.writer);
    const auto& inputs = CallAt(flow.reader).inputs;
    return flow.buffer != kOrderOnly && ReducedRows(writer) == 0 &&
           writer.output().StaysInParts(rows) &&
           std::all_of(inputs.begin(), inputs.end(), [&](const Operand& input) {
             return input.buffer != flow.buffer || input.StaysInParts(rows);
           });
  }

  bool Merge(int a, int b, Cluster merged) {
    if (MovesRecomputation(members_[a], members_[b])) return false;
    const int cluster = clusters_.Merge(a, b);
    if (cluster < 0) return false;
    std::merge(members_[a].calls.begin(), members_[a].calls.end(), members_[b].calls.begin(),
               members_[b].calls.end(), std::back_inserter(merged.calls));
    members_[a] = members_[b] = {};
    members_[cluster] = std::move(merged);
    return true;
  }

  void MergeTiles(int first, int second) {
    const int a = clusters_.Find(first);
    const int b = clusters_.Find(second);
    const Cluster& x = members_[a];
    const Cluster& y = members_[b];
    if (a == b || x.calls.size() + y.calls.size() > kMostFusedCalls ||
        (x.reduced_rows != 0 && y.reduced_rows != 0 && x.reduced_rows != y.reduced_rows)) {
      return;
    }
    Cluster merged{{}, {}, std::max(x.reduced_rows, y.reduced_rows), std::max(x.size, y.size)};
    std::set_intersection(x.rows.begin(), x.rows.end(), y.rows.begin(), y.rows.end(),
                          std::back_inserter(merged.rows));
    if (merged.rows.empty()) return;
    const Clusters::Numbers between = clusters_.Between(a, b);
    merged.rows.EraseIf([&](int64_t rows) {
      const bool unbalanced =
          x.reduced_rows != y.reduced_rows && merged.size > kWorthThreads && batch_ == 0 &&
          rows / merged.reduced_rows * BlocksOf(merged.reduced_rows) < kEnoughPieces;
      return unbalanced || merged.size / rows > kWidestFusedRow ||
             !std::all_of(between.begin(), between.end(),
                          [&](int edge) { return StaysInRows(flows_[edge], rows); });
    });
    if (!merged.rows.empty()) Merge(a, b, std::move(merged));
  }

  // Whether the cluster is elementwise over the product's result, and so can run on any block of
  // it.
  bool IsEpilogue(const Cluster& cluster, const Operand& product) const {
    const int64_t rows = product.size() / product.shape().back();
    if (!std::binary_search(cluster.rows.begin(), cluster.rows.end(), rows)) return false;
    Clusters::Numbers own = {product.buffer};
    for (const int index : cluster.calls) {
      const PrimitiveCall& call = CallAt(index);
      const auto aligned = [&](const Operand& input) {
        return std::ranges::count(own, input.buffer) == 0 ||
               (input.layout.IsDense() && input.size() == input.buffer_size);
      };
      if (!call.def->Is(kElementwise) || call.output().size() != product.size() ||
          !std::all_of(call.inputs.begin(), call.inputs.end(), aligned)) {
        return false;
      }
      own.push_back(call.output().buffer);
    }
    return true;
  }

  void MergeEpilogue(const Flow& flow) {
    const int a = clusters_.Find(flow.writer);
    const int b = clusters_.Find(flow.reader);
    const Group& writer = groups_[flow.writer];
    if (writer.nested != nullptr || members_[a].calls.size() > 1 ||
        !backend_.TakesEpilogue(writer, false))
      return;
    const PrimitiveCall& call = CallAt(flow.writer);
    const Operand& product = call.output();
    const Clusters::Numbers& readers = readers_[product.buffer];
    const bool update = groups_[members_[b].calls.back()].sources[0] != nullptr &&
                        groups_[members_[b].calls.back()].sources[0]->role == Role::kUpdate;
    const bool kept = results_.contains(product.buffer) ||
                      std::any_of(readers.begin(), readers.end(),
                                  [&](int reader) { return clusters_.Find(reader) != b; });
    if (product.size() != product.buffer_size || !product.layout.IsDense() ||
        (kept && !backend_.TakesEpilogue(writer, true)) ||
        (kept && (product.size() < kLargeResult || flow.reader != readers.front())) ||
        (update &&
         call.inputs[0].size() + call.inputs[1].size() > kOperandsPerResult * product.size()) ||
        !IsEpilogue(members_[b], product) || !Merge(a, b, {})) {
      return;
    }
    Clusters::Numbers& calls = members_[clusters_.Find(a)].calls;
    std::stable_partition(calls.begin(), calls.end(),
                          [&](int index) { return index == flow.writer; });
  }

  // The cluster's position in the final order. An instruction takes that of its first call, as far
  // as dependencies allow. One that writes a persistable is delayed until nothing can fail or reads
  // the old value any more, so that it can write in place. That means the end of the block, unless
  // UpdateEarly has chosen an earlier position or other work reads the new value.
  int64_t PriorityOf(const Clusters::Numbers& calls, const Updates& updates) {
    int last_read = -1;
    for (const int index : calls) {
      ForEachWrite(groups_[index], [&](int buffer) {
        const auto old = updates.old_buffers.find(buffer);
        if (old == updates.old_buffers.end()) return;
        last_read = std::max(last_read, calls.back());
        for (const int reader : readers_[old->second])
          last_read = std::max(last_read, members_[clusters_.Find(reader)].calls.back());
      });
    }
    if (last_read < 0) return *std::min_element(calls.begin(), calls.end());
    if (updates.early && Source(calls.back()).role == Role::kUpdate) return last_read;
    int64_t priority = std::ssize(groups_) + calls.back();
    for (const int index : calls) {
      ForEachWrite(groups_[index], [&](int buffer) {
        for (const int reader : readers_[buffer]) {
          if (Source(reader).role != Role::kUpdate &&
              clusters_.Find(reader) != clusters_.Find(index))
            priority = std::min<int64_t>(priority, reader);
        }
      });
    }
    return priority;
  }

  void Rebuild(const Updates& updates) {
    Ints priorities(groups_.size());
    for (size_t cluster = 0; cluster < members_.size(); ++cluster) {
      const Clusters::Numbers& calls = members_[cluster].calls;
      if (!calls.empty()) priorities[cluster] = PriorityOf(calls, updates);
    }
    std::vector<Group> fused;
    for (const int cluster : clusters_.Sorted(priorities)) {
      const auto& [calls, rows, reduced_rows, size] = members_[cluster];
      Group& group = fused.emplace_back(std::move(groups_[calls[0]]));
      group.calls.reserve(calls.size());
      for (const int index : std::span(calls).subspan(1)) {
        group.calls.push_back(std::move(groups_[index].calls[0]));
        group.sources.push_back(groups_[index].sources[0]);
      }
      if (calls.size() > 1) group.kind = Group::Kind::kProduct;
      if (!rows.empty()) group.kind = Group::Kind::kTiles;
      group.row_choices = rows;
    }
    block_.groups = std::move(fused);
  }

  BumpAllocator allocator_;
  const DeviceBackend& backend_;
  CallBlock& block_;
  std::vector<Group>& groups_;
  int64_t batch_;
  std::unordered_set<int> results_{block_.results.begin(), block_.results.end()};
  std::vector<Flow> flows_;
  std::vector<std::pair<int, int>> siblings_;  // Calls that read the same buffer.
  std::pmr::unordered_map<int, Clusters::Numbers> readers_{&allocator_};
  Clusters clusters_;
  std::vector<Cluster> members_;  // Indexed by each cluster's representative vertex.
  // For each call, how many earlier calls are not tile programs.
  std::vector<int> barriers_before_;
  bool recomputes_ = false;
};

void FuseBlock(CallBlock& block, int64_t batch, const Updates& updates,
               const DeviceBackend& backend) {
  for (Group& group : block.groups) {
    for (CallBlock& inner : group.blocks())
      FuseBlock(inner, group.kind == Group::Kind::kLoop ? group.nested->batch : 0, {}, backend);
  }
  Fuser(block, batch, backend).Run(updates);
}

}  // namespace

void Fuse(CallGraph& calls) {
  Updates updates{.early = calls.updates_early};
  for (const auto& [param, result] : calls.updates)
    updates.old_buffers.emplace(calls.root.results[result], calls.root.params[param]);
  FuseBlock(calls.root, 0, updates, BackendOf(calls.target.device));
}

}  // namespace oarlock
