#include "operators/distributed/data_parallel.h"

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "framework/passes/prune.h"
#include "framework/program/handles.h"
#include "framework/random_state.h"
#include "operators/distributed/exchange.h"
#include "operators/ops.h"

namespace oarlock::distributed {
namespace {

// Every bucket's exchange but the last can overlap backward, so even a small model gets several
// buckets. Below kSmallestBucketBytes, the time of an exchange is dominated by its three rounds of
// messages.
constexpr int64_t kLeastBuckets = 8;
constexpr int64_t kSmallestBucketBytes = 128 << 10;

struct Gradient {
  size_t pair;
  Value value;   // The variable that first holds the gradient, before any `assign`.
  size_t ready;  // How many ops of the root block come before it can be read.
};

// Sorts the gradients by when they are computed. Backward ends with `assign` ops that only name the
// gradients, so this looks through those to the ops that compute them.
std::vector<Gradient> InOrderOfReadiness(Program& program,
                                         const std::vector<ParameterGradient>& pairs) {
  const auto& ops = program.root().ops;
  std::unordered_map<const Var*, size_t> written;  // The index after each variable's last writer.
  for (size_t index = 0; index < ops.size(); ++index) {
    for (const Var* output : ops[index]->outputs) written[output] = index + 1;
  }
  std::vector<Gradient> gradients;
  for (size_t pair = 0; pair < pairs.size(); ++pair) {
    Var* var = &VarOf(pairs[pair].gradient);
    while (written[var] > 0) {
      const Op& op = *ops[written[var] - 1];
      if (op.def != ops::kAssign || written[op.inputs[0]] >= written[var]) break;
      var = op.inputs[0];
    }
    gradients.push_back({pair, program.ValueOf(var), written[var]});
  }
  std::ranges::stable_sort(gradients, {}, &Gradient::ready);
  return gradients;
}

std::unique_ptr<Program> WhatLeadsTo(const std::vector<ParameterGradient>& pairs) {
  PruneOptions needed = {.fetches = {}, .keep_writes = false};
  for (const auto& pair : pairs) needed.fetches.push_back(VarOf(pair.gradient).name);
  return Prune(ProgramOf(pairs.front().gradient), needed);
}

// A digest of the training step, by which ranks check that they run the same program. It leaves out
// names, ids, constants and indices, which may differ with a rank's batch size or number.
std::string Fingerprint(const Program& step) {
  std::ostringstream text;
  for (const auto& var : step.vars()) {
    if (var->is_parameter) text << TensorType(*var);
  }
  for (const auto& block : step.blocks()) {
    for (const auto& op : block->ops) {
      if (op->inputs.empty() || op->def->Is(kHasEffects)) continue;
      text << op->def->name;
      for (const auto& attr : op->attrs) {
        if (attr.first != "stream" && attr.first != "index") text << Attrs{attr};
      }
    }
  }
  return Str(std::hex, Digest(text.str()));
}

// The persistables that the training step reads and that must be equal on all ranks, besides the
// parameters that it trains. Those that it writes, such as a batch norm's statistics, belong to
// each rank alone.
Values OtherSharedState(const Program& step, const std::vector<ParameterGradient>& pairs) {
  Program& program = ProgramOf(pairs.front().gradient);
  std::unordered_set<const Var*> excluded;
  for (const auto& pair : pairs) excluded.insert(&VarOf(pair.parameter));
  for (const auto& block : program.blocks()) {
    for (const auto& op : block->ops) excluded.insert(op->outputs.begin(), op->outputs.end());
  }
  Values shared;
  for (const auto& copy : step.vars()) {
    if (!copy->is_parameter && copy->name != kRandomState) continue;
    if (Var& var = program.GetVar(copy->name); !excluded.contains(&var))
      shared.push_back(program.ValueOf(&var));
  }
  return shared;
}

class Averager {
 public:
  explicit Averager(std::vector<ParameterGradient> pairs)
      : pairs_(std::move(pairs)), program_(ProgramOf(pairs_.front().gradient)), cursor_(program_) {
    const std::unique_ptr<Program> step = WhatLeadsTo(pairs_);
    fingerprint_ = Fingerprint(*step);
    unchecked_ = OtherSharedState(*step, pairs_);
  }

  std::vector<ParameterGradient> Run(int64_t bucket_bytes) {
    Require(cursor_->block == &program_.root(),
            "gradients cannot be averaged inside a branch or a loop");
    int64_t total = 0;
    for (const auto& pair : pairs_) total += pair.parameter.info().Bytes();
    const int64_t limit =
        std::min(bucket_bytes, std::max(total / kLeastBuckets, kSmallestBucketBytes));

    std::vector<std::vector<Gradient>> buckets;
    int64_t filled = 0;
    for (const Gradient& gradient : InOrderOfReadiness(program_, pairs_)) {
      const int64_t bytes = pairs_[gradient.pair].parameter.info().Bytes();
      if (buckets.empty() || filled + bytes > limit ||
          !CanFollow(buckets.back().back(), gradient)) {
        buckets.emplace_back();
        filled = 0;
      }
      buckets.back().push_back(gradient);
      filled += bytes;
    }
    Values tickets;
    for (const auto& bucket : buckets) tickets.push_back(Start(bucket));
    for (size_t i = 0; i < buckets.size(); ++i) Finish(buckets[i], tickets[i]);
    return std::move(pairs_);
  }

 private:
  // Whether `next` may be added to the bucket that ends with `last`. A bucket never spans a loop,
  // because a loop is the work that its exchange can best overlap.
  bool CanFollow(const Gradient& last, const Gradient& next) const {
    const auto between =
        std::span(program_.root().ops).subspan(last.ready, next.ready - last.ready);
    return next.value.dtype() == last.value.dtype() &&
           std::ranges::none_of(between, [](const auto& op) { return IsAnyLoop(op->def); });
  }

  Value Start(const std::vector<Gradient>& bucket) {
    auto& ops = program_.root().ops;
    const auto first_new = std::ssize(ops);
    cursor_->role = Role::kBackward;
    Values inputs;
    Values sums;
    for (const Gradient& gradient : bucket) {
      inputs.push_back(gradient.value);
      sums.push_back(Sum(pairs_[gradient.pair].parameter));
    }
    for (const Value state : std::exchange(unchecked_, {})) {
      constexpr int64_t kExactInFloats = 1'000'003;
      const Value terms =
          IsFloat(state.dtype()) ? state : Call("remainder", Term::Pair(state, kExactInFloats));
      sums.push_back(Cast(Sum(terms), sums.front().dtype()));
    }
    inputs.push_back(Stack(sums, 0));
    const std::string label = Str("the gradients in program ", fingerprint_, ", from that of '",
                                  VarOf(pairs_[bucket.front().pair].parameter).name, "' on");
    const Value ticket = Call("start_mean", inputs, {{"label", label}});
    std::rotate(ops.begin() + static_cast<int64_t>(bucket.back().ready) + moved_,
                ops.begin() + first_new, ops.end());
    moved_ += std::ssize(ops) - first_new;
    return ticket;
  }

  void Finish(const std::vector<Gradient>& bucket, Value ticket) {
    cursor_->role = Role::kUpdate;
    Values inputs = {ticket};
    for (const Gradient& gradient : bucket) inputs.push_back(pairs_[gradient.pair].gradient);
    const Values means = CallMany("finish_mean", inputs);
    for (size_t i = 0; i < bucket.size(); ++i) pairs_[bucket[i].pair].gradient = means[i];
  }

  std::vector<ParameterGradient> pairs_;
  Program& program_;
  CursorGuard cursor_;
  std::string fingerprint_;
  Values unchecked_;   // Shared state, which the first bucket compares across ranks.
  int64_t moved_ = 0;  // How many ops have been inserted among the backward ops.
};

}  // namespace

std::vector<ParameterGradient> AverageGradients(std::vector<ParameterGradient> pairs,
                                                int64_t bucket_bytes) {
  return pairs.empty() ? pairs : Averager(std::move(pairs)).Run(bucket_bytes);
}

// The random state is shared too, so that rank 0's checkpoint holds all that any rank needs. The
// ranks still draw different numbers, since the rank is part of each random key.
void ShareFirstValues(Program& startup) {
  std::vector<Var*> shared;
  for (const auto& var : startup.vars()) {
    if (var->is_parameter) shared.push_back(var.get());
  }
  const std::string name(kRandomState);
  shared.push_back(&VarOf(startup.Persistable(name, NewRandomState(name).type())));
  for (Var* var : shared)
    startup.Append(FindOp("broadcast"), {var}, {{"label", Str("'", var->name, "'")}}, {var});
}

}  // namespace oarlock::distributed
