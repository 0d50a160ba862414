#include "executor/planning/planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/device.h"
#include "executor/planning/arena.h"
#include "executor/runtime/nested/branch_kernel.h"
#include "executor/runtime/nested/dynamic_call_kernel.h"
#include "executor/runtime/nested/layer_kernel.h"
#include "executor/runtime/nested/loop_kernel.h"
#include "executor/runtime/nested/while_kernel.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Where branches run side by side, a buffer up to this size is reused only within its task. Kernels
// on larger ones keep all threads busy by themselves.
constexpr int64_t kSmallBufferBytes = 128 << 10;
// The most bytes that this separation may add to the arena.
constexpr int64_t kSideBySideBytes = 16 << 20;
// How many dying inputs one output tries to reuse. Only a loop has more, and one with thousands
// would take quadratic time.
constexpr int kMostOverwritesTried = 256;

// The memory of one buffer, or of several that overwrite each other in place.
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
               Parallelism parallelism, SubroutineCache& subroutines)
      : graph_(graph),
        block_(block),
        strategy_(strategy),
        parallelism_(parallelism),
        subroutines_(subroutines) {}

  // `updates` pairs each param with the result that is its next value. They are a loop's states, or
  // with `commits` the persistables.
  BlockPlan Run(const std::vector<std::pair<int, int>>& updates, bool commits = false) {
    plan_.instructions.reserve(block_.ops.size());
    for (const auto& op : block_.ops) AddInstruction(*op);
    plan_.slots = {nullptr};
    for (const Var* param : block_.params) plan_.param_slots.push_back(SlotOf(param));
    commit_ = std::ssize(plan_.instructions);
    plan_.result_slots.assign(block_.results.size(), 0);
    commits ? PlanCommit(updates) : PlanStates(updates);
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
    if (compiled.kernel == nullptr)
      instruction.kernel =
          Add({.kernel = PlanNested(op, compiled, instruction.blocks)}).kernel.get();
    Append(std::move(instruction));
  }

  BlockPlan PlanBlock(const Block& block, int states) const {
    std::vector<std::pair<int, int>> updates(block.results.empty() ? 0 : states);
    for (int i = 0; i < std::ssize(updates); ++i) updates[i] = {i, i};
    return BlockPlanner(graph_, block, strategy_, parallelism_, subroutines_).Run(updates);
  }

  // Makes the kernel of an instruction with blocks, and lists their plans.
  std::unique_ptr<Kernel> PlanNested(const Op& op, const Compiled& compiled,
                                     std::vector<const BlockPlan*>& plans) {
    const Links& links = compiled.links;
    if (compiled.kind == Group::Kind::kLayer) {
      std::shared_ptr<const SharedLayer>& layer = layers_[links.layer.get()];
      if (layer == nullptr)
        layer = std::make_shared<SharedLayer>(
            PlanRoot(*links.layer, strategy_, parallelism_, subroutines_));
      plans = {&layer->executor.plan()};
      return std::make_unique<LayerKernel>(*compiled.sources.front(), links, layer);
    }
    if (compiled.kind == Group::Kind::kLoop) {
      auto loop = std::make_unique<LoopKernel>(op, links, PlanBlock(*op.body, links.states),
                                               parallelism_.threads, strategy_.enable_fusion);
      plans = {&loop->body().plan()};
      return loop;
    }
    if (compiled.kind == Group::Kind::kWhile) {
      auto loop = std::make_unique<WhileKernel>(op, *compiled.sources.front(), links,
                                                PlanBlock(*op.blocks.front(), links.states));
      plans = {&loop->body().plan()};
      return loop;
    }
    if (compiled.kind == Group::Kind::kBranch) {
      std::vector<BlockPlan> branches;
      branches.reserve(op.blocks.size());
      for (const Block* block : op.blocks) branches.push_back(PlanBlock(*block, 0));
      auto choice = std::make_unique<BranchKernel>(op, links, std::move(branches));
      for (const NestedBlock& branch : choice->branches()) plans.push_back(&branch.plan());
      return choice;
    }
    const std::shared_ptr<const Subroutines> blocks = subroutines_.Of(links.dynamic);
    for (const Subroutine& block : *blocks)
      plans.push_back(block.first() != nullptr ? &block.first()->root().plan() : nullptr);
    return std::make_unique<DynamicCallKernel>(links, blocks);
  }

  void Append(Instruction instruction) {
    const int index = static_cast<int>(plan_.instructions.size());
    // The instructions of a nested block have widths of their own.
    instruction.width = instruction.compiled->kernel == nullptr
                            ? parallelism_.threads
                            : WidthOf(instruction.kernel->needs(), parallelism_.threads);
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
  bool CanTakeMemoryOf(const Var* old, const Var* next) {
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
      const Var* old = block_.params[param];
      const Var* next = block_.results[result];
      if (mentions[next] > 1 || !CanTakeMemoryOf(old, next)) continue;
      for (const Var* value = next; value != nullptr; value = UpdatedFrom(value, old))
        uses_[value].storage = uses_[old].storage;
    }
  }

  // A state may get its rows from several updates in a row, each of which would otherwise copy it.
  const Var* UpdatedFrom(const Var* value, const Var* old) {
    const int writer = uses_[value].first;
    const bool updates = writer >= 0 && plan_.instructions[writer].kernel->needs().updates_rows;
    return updates ? Predecessor(value, old, 0) : nullptr;
  }

  // An update may take several instructions, all of which can work in place. Returns an input of
  // `value`'s writer that `value` can overwrite, and that can itself overwrite `old` at or after
  // instruction `safe`. Returns null if there is none.
  const Var* Predecessor(const Var* value, const Var* old, int safe) {
    const Instruction& writer = plan_.instructions[uses_[value].first];
    for (const Var* read : std::span(writer.buffers).first(writer.reads)) {
      if (uses_[read].first >= safe && uses_[read].storage < 0 && read->Bytes() == old->Bytes() &&
          CanTakeMemoryOf(old, read) && CanTakeMemoryOf(read, value) && !results_.contains(read)) {
        return read;
      }
    }
    return nullptr;
  }

  // Decides which persistables are updated in place. A new value that is written too early (see
  // HoldsBackCommit), or that cannot overwrite the old one, goes to the arena and is copied in at
  // the end.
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
      if (uses_[next].first >= safe && CanTakeMemoryOf(old, next)) {
        for (const Var* value = next; value != nullptr; value = Predecessor(value, old, safe)) {
          uses_[value].storage = uses_[old].storage;
          commit_ = std::min<int64_t>(commit_, uses_[value].first);
        }
      } else if (const int64_t size = old->shape.Count(); size > 0) {
        const Layout layout = Layout::Dense({size});
        const Group group = {.calls = {{&*ops::kCopy,
                                        {},
                                        {{0, size, old->dtype, layout}},
                                        {{1, size, old->dtype, layout}},
                                        false,
                                        graph_.target.isa}},
                             .sources = {nullptr}};
        const Compiled& copy =
            Add({.label = "commit", .kernel = BackendOf(graph_.target.device).MakeKernel(group)});
        commits_.push_back({&copy, copy.kernel.get(), {next, old}, 1});
      }
    }
    for (Instruction& copy : commits_) Append(std::move(copy));
  }

  // The inputs of an instruction whose storage dies at that instruction, keyed by size.
  using Dying = std::pmr::multimap<int64_t, int>;

  // Returns the storage of a dying input that the kernel can overwrite with the buffer `written`,
  // or -1.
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

  // Gives each buffer a storage. An output reuses that of an input which dies at the same
  // instruction, where the kernel allows it.
  void AssignStorage() {
    for (int index = 0; index < std::ssize(plan_.instructions); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      Dying dying(&allocator_);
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

  // With `placed`, the dependencies include those from reusing the arena's bytes. Without it, each
  // storage counts as separate memory.
  Edges Dependencies(bool placed) {
    std::vector<std::vector<Touch>> touches(plan_.instructions.size());
    for (size_t index = 0; index < touches.size(); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      touches[index].reserve(instruction.buffers.size() + 2);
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

  // A recomputation's inputs are ready from the forward pass on, so the dependency scheduler could
  // run it early, and no memory would be saved. This makes it also wait for the last instruction
  // before it that does ordinary work.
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

  // Puts small buffers in zones, so that reusing memory does not order the tasks. Each task gets a
  // zone, and a buffer that several tasks touch gets a zone to itself.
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
      instruction.addresses.reserve(instruction.buffers.size());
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
  SubroutineCache& subroutines_;
  std::unordered_set<const Var*> results_{block_.results.begin(), block_.results.end()};
  BumpAllocator allocator_;
  BlockPlan plan_;
  int64_t commit_ = 0;  // The first instruction that writes a persistable.
  std::vector<Instruction> commits_;
  std::unordered_map<const RuntimeGraph*, std::shared_ptr<const SharedLayer>> layers_;
  std::pmr::unordered_map<const Var*, Use> uses_{&allocator_};
  std::vector<Storage> storages_;
  std::vector<int> workspaces_;  // The storage of each instruction's workspace.
};

}  // namespace

std::shared_ptr<const Subroutines> SubroutineCache::Of(
    const std::shared_ptr<const DynamicCall>& call) {
  std::shared_ptr<Subroutines>& blocks = made_[call.get()];
  if (blocks != nullptr) return blocks;
  blocks = std::make_shared<Subroutines>();
  for (const Closure& closure : call->closures)
    blocks->emplace_back(std::shared_ptr<const Closure>(call, &closure), call->params, outer_);
  return blocks;
}

BlockPlan PlanRoot(const RuntimeGraph& graph, const BuildStrategy& strategy,
                   Parallelism parallelism, SubroutineCache& subroutines,
                   const std::vector<std::pair<int, int>>& states) {
  BlockPlanner planner(graph, graph.program.root(), strategy, parallelism, subroutines);
  return states.empty() ? planner.Run(graph.updates, /*commits=*/true) : planner.Run(states);
}

}  // namespace oarlock
