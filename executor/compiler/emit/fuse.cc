// Fusion knows no pattern. Any calls that can share a tile program's rows, as cpu/tile_rules.h
// defines it, may be merged; softmax, a norm, a cell's gates and an optimizer's update all come out
// of that.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/compiler/clusters.h"
#include "executor/compiler/passes.h"
#include "operators/cpu/packed_weights.h"
#include "operators/cpu/product_kernel.h"
#include "operators/cpu/tile_program.h"
#include "operators/cpu/tile_rules.h"

namespace oarlock {
namespace {

// A wider row of temporaries would not stay in any cache.
constexpr int64_t kWidestFusedRow = 1 << 16;
// Folding columns limits a program to its blocks of rows. Work of more elements than this joins a
// fold only if that leaves kEnoughPieces.
constexpr int64_t kWorthThreads = 1 << 16;
constexpr int64_t kEnoughPieces = 4;
// Unrelated calls up to this size share an instruction, to share its overhead.
constexpr int64_t kNegligible = 16;
// An epilogue may have to wait, and then keeps the product's operands alive instead of its result.
constexpr int64_t kOperandsPerResult = 4;
// A product that others read too takes its first reader as an epilogue only from this size on,
// where it would have left L2 before a second pass.
constexpr int64_t kLargeResult = 1 << 18;

// In a plan that recomputes, work of more elements than this is not delayed to share a pass.
constexpr int64_t kWorthKeepingInPlace = 256;

// The parts of a larger concat are put in a row, so that there is no edge from each to every
// reader.
constexpr size_t kMostFusedParts = 32;
// In place of a buffer: the two calls keep their order, and stay apart.
constexpr int kOrderOnly = -1;

struct Updates {
  std::unordered_map<int, int> old_buffers;  // By the buffer that will take each one's place.
  bool early = false;
};

class Fuser {
 public:
  // `batch` is the number of rows that a loop's threads would share, or 0 outside loops.
  Fuser(CallBlock& block, int64_t batch)
      : block_(block), groups_(block.groups), batch_(batch), clusters_(Link()) {
    int walls = 0;
    for (int index = 0; index < std::ssize(groups_); ++index) {
      members_.push_back(Describe(index));
      walls_before_.push_back(walls);
      walls += members_.back().rows.empty() ? 1 : 0;
      recomputes_ |= batch_ == 0 && Source(index).recomputed;
    }
  }

  void Run(const Updates& updates, Device device) {
    // From the end, so that work joins what needs it and not what it happens to follow. Otherwise a
    // gradient's first steps would join the forward pass, which would then have to keep their
    // results.
    for (auto edge = flows_.rbegin(); edge != flows_.rend(); ++edge)
      MergeTiles(edge->writer, edge->reader);
    for (const auto& [first, second] : siblings_) MergeTiles(first, second);
    if (device == Device::kCpu) {
      for (const Flow& flow : flows_) MergeEpilogue(flow);
    }
    int previous = -1;
    for (int index = 0; index < std::ssize(groups_); ++index) {
      const Cluster& cluster = members_[clusters_.Find(index)];
      if (cluster.rows.empty() || (batch_ == 0 && cluster.size > kNegligible)) continue;
      if (previous >= 0) MergeTiles(previous, index);
      previous = index;
    }
    Rebuild(updates);
  }

 private:
  // A buffer, on its way from one call to another.
  struct Flow {
    int writer;
    int reader;
    int buffer;
  };
  struct Cluster {
    std::vector<int> calls;
    Ints rows;  // Its choices. None if it is no tile program.
    int64_t folded_rows = 0;
    int64_t size = 0;  // Of its largest operand.
  };

  Clusters Link() {
    std::unordered_map<int, std::vector<int>> writers;
    std::unordered_map<int, int> last_reader;
    int last_effect = -1;
    for (int index = 0; index < std::ssize(groups_); ++index) {
      const Group& group = groups_[index];
      ForEachRead(group, [&](int buffer) {
        const auto [previous, first] = last_reader.try_emplace(buffer, index);
        if (!first && previous->second == index) return;
        const std::vector<int>& parts = writers[buffer];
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
    // By writer, and for each writer its first reader last.
    std::stable_sort(flows_.begin(), flows_.end(), [](const Flow& a, const Flow& b) {
      return std::pair(a.writer, b.reader) < std::pair(b.writer, a.reader);
    });
    std::vector<Clusters::Edge> edges;
    edges.reserve(flows_.size());
    for (const Flow& flow : flows_) edges.push_back({flow.writer, flow.reader});
    return {static_cast<int>(groups_.size()), std::move(edges)};
  }

  static bool HasEffects(const Group& group) {
    if (group.loop == nullptr)
      return group.calls[0].def != nullptr && group.calls[0].def->Is(kHasEffects);
    return std::any_of(group.loop->body.groups.begin(), group.loop->body.groups.end(), HasEffects);
  }

  // Whether the call makes a pass over the buffer that would be worth sharing.
  static bool ReadsAll(const Group& group, int buffer) {
    return group.loop == nullptr &&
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

  // Recomputation saves memory only if it stays where it was put. So it never joins the forward
  // pass, and joins nothing on the far side of a call that is no tile program. Nor does other
  // large work there: a long sum would wait for its last term, and hold all of the others.
  bool MovesRecomputation(const Cluster& x, const Cluster& y) const {
    if (!recomputes_) return false;
    const auto either = [&](const auto& holds) {
      return std::pair(std::ranges::any_of(x.calls, holds), std::ranges::any_of(y.calls, holds));
    };
    const auto forward = either([&](int call) { return Source(call).role == Role::kForward; });
    const auto again = either([&](int call) { return Source(call).recomputed; });
    const auto [first, second] = std::minmax(x.calls.front(), y.calls.front());
    const bool large = !x.rows.empty() && std::max(x.size, y.size) > kWorthKeepingInPlace;
    return forward.first != forward.second || ((again.first || again.second || large) &&
                                               walls_before_[second] != walls_before_[first + 1]);
  }

  Cluster Describe(int index) const {
    Cluster cluster{{index}};
    if (groups_[index].kind != Group::Kind::kSingle) return cluster;
    const PrimitiveCall& call = CallAt(index);
    cluster.rows = cpu::RowChoices(call);
    if (cluster.rows.empty()) return cluster;
    cluster.folded_rows = cpu::FoldedRows(call);
    cluster.size = call.inputs[0].size();
    // In a loop, rows that threads can share are the only ones worth having.
    const auto splits_batch = [&](int64_t rows) { return batch_ > 0 && rows % batch_ != 0; };
    if (!std::all_of(cluster.rows.begin(), cluster.rows.end(), splits_batch))
      std::erase_if(cluster.rows, splits_batch);
    return cluster;
  }

  bool StaysInRows(const Flow& flow, int64_t rows) const {
    const PrimitiveCall& writer = CallAt(flow.writer);
    const auto& inputs = CallAt(flow.reader).inputs;
    return flow.buffer != kOrderOnly && cpu::FoldedRows(writer) == 0 &&
           writer.output.StaysInParts(rows) &&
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
    if (a == b || x.calls.size() + y.calls.size() > cpu::TileProgram::kMaxCalls ||
        (x.folded_rows != 0 && y.folded_rows != 0 && x.folded_rows != y.folded_rows)) {
      return;
    }
    Cluster merged{{}, {}, std::max(x.folded_rows, y.folded_rows), std::max(x.size, y.size)};
    std::set_intersection(x.rows.begin(), x.rows.end(), y.rows.begin(), y.rows.end(),
                          std::back_inserter(merged.rows));
    if (merged.rows.empty()) return;
    const std::vector<int> between = clusters_.Between(a, b);
    std::erase_if(merged.rows, [&](int64_t rows) {
      const bool lumpy =
          x.folded_rows != y.folded_rows && merged.size > kWorthThreads && batch_ == 0 &&
          rows / merged.folded_rows * cpu::BlocksOf(merged.folded_rows) < kEnoughPieces;
      return lumpy || merged.size / rows > kWidestFusedRow ||
             !std::all_of(between.begin(), between.end(),
                          [&](int edge) { return StaysInRows(flows_[edge], rows); });
    });
    if (!merged.rows.empty()) Merge(a, b, std::move(merged));
  }

  // Whether the cluster maps each element of the product alone, and so can run on any block of it.
  bool IsEpilogue(const Cluster& cluster, const Operand& product) const {
    const int64_t rows = product.size() / product.shape().back();
    if (!std::binary_search(cluster.rows.begin(), cluster.rows.end(), rows)) return false;
    std::unordered_set<int> own = {product.buffer};
    for (const int index : cluster.calls) {
      const PrimitiveCall& call = CallAt(index);
      const auto aligned = [&](const Operand& input) {
        return !own.contains(input.buffer) ||
               (input.layout.IsDense() && input.size() == input.buffer_size);
      };
      if (!call.def->Is(kElementwise) || call.output.size() != product.size() ||
          !std::all_of(call.inputs.begin(), call.inputs.end(), aligned)) {
        return false;
      }
      own.insert(call.output.buffer);
    }
    return true;
  }

  void MergeEpilogue(const Flow& flow) {
    const int a = clusters_.Find(flow.writer);
    const int b = clusters_.Find(flow.reader);
    const Group& writer = groups_[flow.writer];
    if (writer.loop != nullptr || !(writer.packed || cpu::IsTunedProduct(CallAt(flow.writer))) ||
        members_[a].calls.size() > 1)
      return;
    const PrimitiveCall& call = CallAt(flow.writer);
    const Operand& product = call.output;
    const std::vector<int>& readers = readers_[product.buffer];
    const bool update = groups_[members_[b].calls.back()].sources[0] != nullptr &&
                        groups_[members_[b].calls.back()].sources[0]->role == Role::kUpdate;
    const bool kept = results_.contains(product.buffer) ||
                      std::any_of(readers.begin(), readers.end(),
                                  [&](int reader) { return clusters_.Find(reader) != b; });
    if (product.size() != product.buffer_size || !product.layout.IsDense() ||
        !cpu::TakesEpilogue(call, kept) ||
        (kept && (product.size() < kLargeResult || flow.reader != readers.front())) ||
        (update &&
         call.inputs[0].size() + call.inputs[1].size() > kOperandsPerResult * product.size()) ||
        !IsEpilogue(members_[b], product) || !Merge(a, b, {})) {
      return;
    }
    std::vector<int>& calls = members_[clusters_.Find(a)].calls;
    std::stable_partition(calls.begin(), calls.end(),
                          [&](int index) { return index == flow.writer; });
  }

  // Instructions follow their first call wherever data allows. Those that write a persistable wait
  // until nothing can fail or needs the old value any more, so that they can write it in place.
  // That is the end, unless UpdateEarly has found them a place or other work waits for them.
  int64_t PriorityOf(const std::vector<int>& calls, const Updates& updates) {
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
      const std::vector<int>& calls = members_[cluster].calls;
      if (!calls.empty()) priorities[cluster] = PriorityOf(calls, updates);
    }
    std::vector<Group> fused;
    for (const int cluster : clusters_.Sorted(priorities)) {
      const auto& [calls, rows, folded_rows, size] = members_[cluster];
      Group& group = fused.emplace_back(std::move(groups_[calls[0]]));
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

  CallBlock& block_;
  std::vector<Group>& groups_;
  int64_t batch_;
  std::unordered_set<int> results_{block_.results.begin(), block_.results.end()};
  std::vector<Flow> flows_;
  std::vector<std::pair<int, int>> siblings_;  // Calls that read the same buffer.
  std::unordered_map<int, std::vector<int>> readers_;
  Clusters clusters_;
  std::vector<Cluster> members_;   // By the vertex that stands for each.
  std::vector<int> walls_before_;  // For each call, the earlier ones that are no tile programs.
  bool recomputes_ = false;
};

void FuseBlock(CallBlock& block, int64_t batch, const Updates& updates, Device device) {
  for (Group& group : block.groups) {
    if (group.kind != Group::Kind::kLoop) continue;
    const LoopCall& loop = *group.loop;
    const bool has_rows =
        loop.states > 0 && loop.inputs[0].size() > 0 && loop.inputs[0].layout.rank() > 0;
    FuseBlock(group.loop->body, has_rows ? loop.inputs[0].shape()[0] : 1, {}, device);
  }
  Fuser(block, batch).Run(updates, device);
}

}  // namespace

void Fuse(CallGraph& calls) {
  Updates updates{.early = calls.updates_early};
  for (const auto& [param, result] : calls.updates)
    updates.old_buffers.emplace(calls.root.results[result], calls.root.params[param]);
  FuseBlock(calls.root, 0, updates, calls.device);
}

}  // namespace oarlock
