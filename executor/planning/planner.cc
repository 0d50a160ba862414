#include "executor/planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/arena.h"
#include "executor/loop_kernel.h"

namespace oarlock {
namespace {

// Where branches run side by side, a buffer up to this size is reused only within its chain.
// Kernels on larger ones keep all threads busy by themselves.
constexpr int64_t kSmallBufferBytes = 128 << 10;
// The most that this may add to the arena.
constexpr int64_t kSideBySideBytes = 16 << 20;
// The dying inputs that one output tries to take over. Only a loop has more, and one with thousands
// would take quadratic time.
constexpr int kMostOverwritesTried = 256;

// Memory that one or, updated in place, several buffers occupy.
struct Storage {
  Lifetime life;
  int slot = 0;        // 0 for the arena.
  int task = kNoTask;  // The one task that touches it, or kManyTasks.
  int taken_at = -1;   // The last instruction to hand it from an input to an output.

  static constexpr int kNoTask = -1;
  static constexpr int kManyTasks = -2;
};

// When a buffer is used. `first` is -1 for one that comes from outside.
struct Use {
  int first = -1;
  int last = -1;
  int storage = -1;
};

class BlockPlanner {
 public:
  BlockPlanner(const RuntimeGraph& graph, const Block& block, const BuildStrategy& strategy,
               Parallelism parallelism)
      : graph_(graph), block_(block), strategy_(strategy), parallelism_(parallelism) {}

  // `updates` pairs a param with the result that succeeds it.
  BlockPlan Run(const std::vector<std::pair<int, int>>& updates) {
    for (const auto& op : block_.ops) AddInstruction(*op);
    plan_.slots = {nullptr};
    for (const Var* param : block_.params) plan_.param_slots.push_back(SlotOf(param));
    commit_ = std::ssize(plan_.instructions);
    plan_.result_slots.assign(block_.results.size(), 0);
    block_.parent == nullptr ? PlanCommit(updates) : PlanStates(updates);
    for (size_t i = 0; i < block_.results.size(); ++i) {
      if (plan_.result_slots[i] == 0) plan_.result_slots[i] = SlotOf(block_.results[i]);
    }
    AssignStorage();
    PlaceAndOrder();
    return std::move(plan_);
  }

 private:
  Compiled& Add(Compiled compiled) {
    return *plan_.additions.emplace_back(std::make_unique<Compiled>(std::move(compiled)));
  }

  void AddInstruction(const Op& op) {
    const Compiled& compiled = graph_.instructions[op.id];
    Instruction instruction{
        &compiled, compiled.kernel.get(), {op.inputs.begin(), op.inputs.end()}, op.inputs.size()};
    instruction.buffers.insert(instruction.buffers.end(), op.outputs.begin(), op.outputs.end());
    if (op.body != nullptr) {
      std::vector<std::pair<int, int>> states(compiled.loop.states);
      for (int i = 0; i < compiled.loop.states; ++i) states[i] = {i, i};
      auto loop = std::make_unique<LoopKernel>(
          op, compiled.loop, BlockPlanner(graph_, *op.body, strategy_, parallelism_).Run(states),
          parallelism_.threads, strategy_.enable_fusion);
      instruction.body = &loop->body();
      instruction.kernel = Add({.kernel = std::move(loop)}).kernel.get();
    }
    Append(std::move(instruction));
  }

  void Append(Instruction instruction) {
    const int index = static_cast<int>(plan_.instructions.size());
    for (size_t i = 0; i < instruction.buffers.size(); ++i) {
      Use& use = uses_[instruction.buffers[i]];
      if (i >= instruction.reads && use.first < 0) use.first = index;
      use.last = index;
    }
    plan_.instructions.push_back(std::move(instruction));
  }

  int SlotOf(const Var* var) {
    Use& use = uses_[var];
    if (use.storage < 0) {
      use.storage = static_cast<int>(storages_.size());
      storages_.push_back({{var->Bytes()}, static_cast<int>(plan_.slots.size())});
      plan_.slots.push_back(var);
    }
    return storages_[use.storage].slot;
  }

  // Whether `next` may be written into the memory of `old`.
  bool CanSucceed(const Var* old, const Var* next) {
    const int birth = uses_[next].first;
    if (birth < 0 || uses_[old].last != birth) return uses_[old].last < birth;
    const Instruction& instruction = plan_.instructions[birth];
    const auto index = [&](const Var* var) {
      return static_cast<int>(
          std::find(instruction.buffers.begin(), instruction.buffers.end(), var) -
          instruction.buffers.begin());
    };
    return std::cmp_less(index(old), instruction.reads) &&
           instruction.kernel->CanOverwrite(index(old), index(next));
  }

  void PlanStates(const std::vector<std::pair<int, int>>& states) {
    std::unordered_map<const Var*, int> mentions;
    for (const Var* result : block_.results) ++mentions[result];
    for (const auto& [param, result] : states) {
      const Var* next = block_.results[result];
      if (mentions[next] == 1 && CanSucceed(block_.params[param], next))
        uses_[next].storage = uses_[block_.params[param]].storage;
    }
  }

  // An update may take several instructions. This is a buffer that `value` can be written over, and
  // that can itself be written over `old` from instruction `safe` on; or else null.
  const Var* Predecessor(const Var* value, const Var* old, int safe) {
    const Instruction& writer = plan_.instructions[uses_[value].first];
    for (const Var* read : std::span(writer.buffers).first(writer.reads)) {
      if (uses_[read].first >= safe && uses_[read].storage < 0 && read->Bytes() == old->Bytes() &&
          CanSucceed(old, read) && CanSucceed(read, value) && !results_.contains(read)) {
        return read;
      }
    }
    return nullptr;
  }

  // A write to a persistable that comes too early for HoldsBackCommit goes to the arena, and is
  // copied in last.
  void PlanCommit(const std::vector<std::pair<int, int>>& updates) {
    int safe = 0;
    for (int index = 0; index < std::ssize(block_.ops); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      if (HoldsBackCommit(instruction.compiled->traits, block_.ops[index]->role) ||
          instruction.kernel->needs().ignores_failure)
        safe = index + 1;
    }
    for (const auto& [param, result] : updates) {
      const Var* old = block_.params[param];
      const Var* next = block_.results[result];
      plan_.result_slots[result] = plan_.param_slots[param];
      if (uses_[next].first >= safe && CanSucceed(old, next)) {
        for (const Var* value = next; value != nullptr; value = Predecessor(value, old, safe)) {
          uses_[value].storage = uses_[old].storage;
          commit_ = std::min<int64_t>(commit_, uses_[value].first);
        }
      } else if (const int64_t size = old->shape.Count(); size > 0) {
        const Layout layout = Layout::Dense({size});
        const Group group = {.calls = {{&FindOp("copy"),
                                        {},
                                        {{0, size, old->dtype, layout}},
                                        {1, size, old->dtype, layout}}},
                             .sources = {nullptr}};
        const Compiled& copy =
            Add({.label = "commit", .kernel = MakeGroupKernel(group, strategy_.device)});
        commits_.push_back({&copy, copy.kernel.get(), {next, old}, 1});
      }
    }
    for (Instruction& copy : commits_) Append(std::move(copy));
  }

  // The reads of an instruction whose storage dies there, by its size.
  using Dying = std::multimap<int64_t, int>;

  // The storage of one that the kernel can write this buffer over, or -1.
  int TakeOver(int index, int written, Dying& dying) {
    const Instruction& instruction = plan_.instructions[index];
    const int64_t bytes = instruction.buffers[written]->Bytes();
    auto read = dying.lower_bound(bytes);
    for (int tries = 0; tries < kMostOverwritesTried && read != dying.end() && read->first == bytes;
         ++tries, ++read) {
      if (!instruction.kernel->CanOverwrite(read->second, written)) continue;
      const int storage = uses_[instruction.buffers[read->second]].storage;
      if (std::exchange(storages_[storage].taken_at, index) == index) continue;
      dying.erase(read);
      return storage;
    }
    return -1;
  }

  // A buffer that an instruction writes takes over one that dies there, where its kernel allows.
  void AssignStorage() {
    for (int index = 0; index < std::ssize(plan_.instructions); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      Dying dying;
      for (int i = 0; i < std::ssize(instruction.buffers); ++i) {
        const Var* var = instruction.buffers[i];
        const bool reads = std::cmp_less(i, instruction.reads);
        Use& use = uses_[var];
        if (var->block != &block_ || var->known) SlotOf(var);
        if (use.storage < 0) {
          if (!reads) use.storage = TakeOver(index, i, dying);
          if (use.storage < 0) {
            use.storage = static_cast<int>(storages_.size());
            storages_.push_back({{var->Bytes(), index}});
          }
          storages_[use.storage].life.last = use.last;
        }
        const Storage& storage = storages_[use.storage];
        if (reads && storage.slot == 0 && storage.life.last == index)
          dying.emplace(storage.life.bytes, i);
      }
      workspaces_.push_back(static_cast<int>(storages_.size()));
      storages_.push_back({{instruction.kernel->needs().workspace_bytes, index, index}});
    }
  }

  // Before they are `placed`, each storage counts as memory of its own.
  Edges Dependencies(bool placed) {
    std::vector<std::vector<Touch>> touches(plan_.instructions.size());
    for (size_t index = 0; index < touches.size(); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      const auto touch = [&](int id, bool writes) {
        const Storage& storage = storages_[id];
        touches[index].push_back({placed ? storage.slot : id, storage.life.offset,
                                  storage.life.offset + storage.life.bytes, writes});
      };
      for (size_t i = 0; i < instruction.buffers.size(); ++i)
        touch(uses_[instruction.buffers[i]].storage, i >= instruction.reads);
      if (placed) touch(workspaces_[index], true);
      constexpr int kOutsideWorld = -1;
      if ((instruction.compiled->traits & kHasEffects) != 0)
        touches[index].push_back({kOutsideWorld, 0, 1, true});
    }
    Edges edges = FindDependencies(touches);
    HoldBackRecomputation(edges);
    return edges;
  }

  // Its inputs are ready from the forward pass on, so it also waits for what it was put behind.
  void HoldBackRecomputation(Edges& edges) const {
    int gate = -1;
    for (int index = 0; index < std::ssize(edges); ++index) {
      const auto& sources = plan_.instructions[index].compiled->sources;
      const auto again = std::ranges::count(sources, true, &Op::recomputed);
      std::vector<int>& after = edges[index];
      if (const auto at = std::ranges::lower_bound(after, gate);
          again > 0 && gate >= 0 && (at == after.end() || *at != gate))
        after.insert(at, gate);
      if (again < std::ssize(sources)) gate = index;
    }
  }

  void ScheduleParts(const Edges& edges) {
    std::vector<const Kernel*> kernels;
    kernels.reserve(plan_.instructions.size());
    for (const Instruction& instruction : plan_.instructions) kernels.push_back(instruction.kernel);
    const int commit = static_cast<int>(commit_);
    plan_.before_commit = MakeSchedule(0, commit, edges, kernels, parallelism_.threads,
                                       strategy_.force_sequential_run);
    plan_.after_commit = MakeSchedule(commit, static_cast<int>(kernels.size()), edges, kernels,
                                      parallelism_.threads, strategy_.force_sequential_run);
  }

  // Gives the small buffers of each task a zone, and one that several tasks touch a zone to itself.
  void SeparateBranches() {
    int tasks = 0;
    for (const Schedule* schedule : {&plan_.before_commit, &plan_.after_commit}) {
      for (const Task& task : schedule->tasks) {
        const auto note = [&](int id) {
          int& owner = storages_[id].task;
          owner = owner == Storage::kNoTask || owner == tasks ? tasks : Storage::kManyTasks;
        };
        for (const int index : task.instructions) {
          for (const Var* var : plan_.instructions[index].buffers) note(uses_[var].storage);
          note(workspaces_[index]);
        }
        ++tasks;
      }
    }
    int zones = tasks;
    int64_t allowance = kSideBySideBytes;
    for (Storage& storage : storages_) {
      if (storage.slot != 0 || storage.task == Storage::kNoTask ||
          storage.life.bytes > std::min(kSmallBufferBytes, allowance))
        continue;
      storage.life.zone = storage.task == Storage::kManyTasks ? ++zones : storage.task + 1;
      allowance -= storage.life.bytes;
    }
  }

  void PlaceAndOrder() {
    if (parallelism_.threads > 1 && parallelism_.separate_branches &&
        !strategy_.force_sequential_run) {
      ScheduleParts(Dependencies(false));
      SeparateBranches();
    }
    std::vector<Lifetime> lives;
    lives.reserve(storages_.size());
    for (const Storage& storage : storages_)
      lives.push_back(storage.slot == 0 ? storage.life : Lifetime());
    plan_.counters = PackArena(lives);
    plan_.live_bytes = LiveBytes(lives);
    plan_.live_bytes.resize(plan_.instructions.size());
    plan_.lower_bound_bytes = MostLiveBytes(lives);
    for (size_t id = 0; id < lives.size(); ++id) storages_[id].life.offset = lives[id].offset;

    Edges edges = Dependencies(true);
    ScheduleParts(edges);
    plan_.arena_bytes = plan_.counters + std::max(BlockExecutor::CounterBytes(plan_.before_commit),
                                                  BlockExecutor::CounterBytes(plan_.after_commit));
    for (size_t index = 0; index < edges.size(); ++index) {
      Instruction& instruction = plan_.instructions[index];
      instruction.after = std::move(edges[index]);
      instruction.workspace = storages_[workspaces_[index]].life.offset;
      for (const Var* var : instruction.buffers) {
        const Storage& storage = storages_[uses_[var].storage];
        instruction.addresses.push_back({storage.slot, storage.life.offset});
      }
      const Kernel::Needs& needs = instruction.kernel->needs();
      plan_.needs.scratch_bytes = std::max(plan_.needs.scratch_bytes, needs.scratch_bytes);
      plan_.needs.nanoseconds += needs.nanoseconds;
      plan_.needs.flops += needs.flops;
      plan_.needs.uses_threads |= needs.uses_threads;
      plan_.needs.waits |= needs.waits;
    }
  }

  const RuntimeGraph& graph_;
  const Block& block_;
  const BuildStrategy& strategy_;
  Parallelism parallelism_;
  std::unordered_set<const Var*> results_{block_.results.begin(), block_.results.end()};
  BlockPlan plan_;
  int64_t commit_ = 0;  // The first instruction that writes a persistable.
  std::vector<Instruction> commits_;
  std::unordered_map<const Var*, Use> uses_;
  std::vector<Storage> storages_;
  std::vector<int> workspaces_;  // The storage of each instruction's.
};

}  // namespace

BlockPlan PlanRoot(const RuntimeGraph& graph, const BuildStrategy& strategy,
                   Parallelism parallelism) {
  return BlockPlanner(graph, graph.program.root(), strategy, parallelism).Run(graph.updates);
}

}  // namespace oarlock
