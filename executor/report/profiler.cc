#include "executor/profiler.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <utility>

#include "executor/planning/plan.h"
#include "framework/program/printable.h"

namespace oarlock {
namespace {

constexpr size_t kMaxEvents = 1'000'000;
// A table shows at most this many instructions or source lines, which is a few screens.
constexpr size_t kMostTableRows = 200;
constexpr size_t kMostFeedsInTitle = 3;

struct Cost {
  double nanoseconds = 0;
  double flops = 0;
  int64_t calls = 0;
};

void PrintCost(std::ostream& out, const Cost& cost, double total) {
  out << std::fixed << std::setprecision(3) << std::setw(11) << cost.nanoseconds / 1e6
      << std::setprecision(1) << std::setw(7) << 100 * cost.nanoseconds / total << '%'
      << std::setw(9) << cost.flops / std::max(cost.nanoseconds, 1.0);
}

std::vector<std::pair<std::string, Cost>> LargestFirst(const std::map<std::string, Cost>& costs) {
  std::vector<std::pair<std::string, Cost>> sorted(costs.begin(), costs.end());
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return a.second.nanoseconds > b.second.nanoseconds;
  });
  return sorted;
}

// Names a plan by its number and its first feeds, as in "plan 2: x float32[8, 64]".
std::string PlanTitle(const Plan& plan, size_t number) {
  std::string title = Str("plan ", number);
  const size_t shown = std::min(plan.feeds.size(), kMostFeedsInTitle);
  for (size_t i = 0; i < shown; ++i) {
    title += i == 0 ? ": " : ", ";
    if (plan.feeds[i].var != nullptr) title += Printable(plan.feeds[i].var->name) + ' ';
    title += Str(plan.feeds[i].type);
  }
  if (shown < plan.feeds.size()) title += Str(", and ", plan.feeds.size() - shown, " more");
  return title;
}

}  // namespace

void Profiler::BeginRun(const std::shared_ptr<const Plan>& plan, int threads) {
  if (plans_.insert(plan).second) {
    plan_titles_.push_back(PlanTitle(*plan, plan_titles_.size()));
    AddRows(plan->root().plan().instructions, "", -1, 1);
  }
  lanes_.resize(std::max<size_t>(lanes_.size(), threads));
  for (Lane& lane : lanes_) lane.totals.resize(rows_.size());
}

void Profiler::AddRows(const std::vector<Instruction>& block, const std::string& prefix, int parent,
                       int64_t shares) {
  for (size_t index = 0; index < block.size(); ++index) {
    const Instruction& instruction = block[index];
    const auto row = static_cast<int>(rows_.size());
    if (!row_of_.emplace(&instruction, row).second) continue;
    const std::string position = Str(prefix, index);
    rows_.push_back({.position = position,
                     .instruction = Summarize(instruction),
                     .plan = static_cast<int>(plan_titles_.size()) - 1});
    nestings_.push_back({parent, instruction.blocks.empty() ? -1 : row, shares});

    const bool is_loop = instruction.compiled->kind == Group::Kind::kLoop;
    const int64_t inner_shares = shares * rows_.back().instruction.row_shares;
    for (size_t branch = 0; branch < instruction.blocks.size(); ++branch) {
      const BlockPlan* const inner = instruction.blocks[branch];
      if (inner == nullptr || inner->instructions.empty()) continue;
      if (const auto known = row_of_.find(&inner->instructions.front()); known != row_of_.end()) {
        const int first = nestings_[known->second].parent;
        if (first >= 0) nestings_[row].owner = first;
        continue;
      }
      AddRows(inner->instructions, is_loop ? position + '.' : Str(position, '.', branch, '.'), row,
              inner_shares);
    }
  }
}

void Profiler::Record(const Instruction& instruction, const RunContext& context, int64_t start) {
  const int64_t duration = Now() - start;
  const int row = row_of_.at(&instruction);
  Lane& lane = lanes_[context.worker];
  lane.totals[row].calls += 1;
  lane.totals[row].nanoseconds += static_cast<double>(duration);
  lane.totals[row].tasks = std::max(lane.totals[row].tasks, context.most_tasks);
  if (lane.events.size() < kMaxEvents)
    lane.events.push_back({row, context.worker, context.step, start, duration});
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> rows = rows_;
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto shares = static_cast<double>(nestings_[i].shares);
    double calls = 0;
    for (const Lane& lane : lanes_) {
      calls += lane.totals[i].calls / shares;
      rows[i].nanoseconds += lane.totals[i].nanoseconds / shares;
      rows[i].tasks = std::max(rows[i].tasks, lane.totals[i].tasks);
    }
    rows[i].calls = std::llround(calls);
    rows[i].flops = calls * rows[i].instruction.flops;
  }
  return rows;
}

std::vector<Profiler::Event> Profiler::events() const {
  std::vector<Event> events;
  for (const Lane& lane : lanes_)
    events.insert(events.end(), lane.events.begin(), lane.events.end());
  std::stable_sort(events.begin(), events.end(),
                   [](const Event& a, const Event& b) { return a.start < b.start; });
  return events;
}

// Only leaves count, since the time of a loop or a branch includes that of its instructions.
void Profiler::PrintKernels(std::ostream& out, const std::vector<Row>& all, double total) const {
  std::map<std::string, Cost> kernels;
  for (size_t i = 0; i < all.size(); ++i) {
    if (nestings_[i].owner >= 0) continue;
    Cost& cost = kernels[all[i].instruction.kernel];
    cost.nanoseconds += all[i].nanoseconds;
    cost.flops += all[i].flops;
    cost.calls += all[i].calls;
  }
  out << "         ms   share  GFLOP/s    calls  kernel\n";
  for (const auto& [kernel, cost] : LargestFirst(kernels)) {
    PrintCost(out, cost, total);
    out << std::setw(9) << cost.calls << "  " << kernel << '\n';
  }
}

void Profiler::PrintInstructions(std::ostream& out, const std::vector<Row>& all,
                                 double total) const {
  // The costliest rows are chosen, and then put back in program order.
  std::vector<size_t> shown(all.size());
  std::iota(shown.begin(), shown.end(), size_t{0});
  std::stable_sort(shown.begin(), shown.end(),
                   [&](size_t a, size_t b) { return all[a].nanoseconds > all[b].nanoseconds; });
  shown.resize(std::min(shown.size(), kMostTableRows));
  std::sort(shown.begin(), shown.end());

  out << "instruction         ms   share  GFLOP/s    calls  kernel: ops\n";
  int plan = -1;
  for (const size_t index : shown) {
    const Row& row = all[index];
    if (plan_titles_.size() > 1 && std::exchange(plan, row.plan) != row.plan)
      out << plan_titles_[row.plan] << '\n';
    out << std::left << std::setw(11) << row.position << std::right;
    PrintCost(out, {row.nanoseconds, row.flops}, total);
    out << std::setw(9) << row.calls << "  " << row.instruction.kernel << ": "
        << ListOps(row.instruction.ops) << '\n';
  }
  if (shown.size() < all.size())
    out << "These are the " << shown.size() << " costliest of " << all.size() << " instructions.\n";
}

void Profiler::PrintSourceLines(std::ostream& out, const std::vector<Row>& all,
                                double total) const {
  // For each owner of blocks: the time of the instructions that run them, and the time inside them.
  std::vector<double> outside(all.size());
  std::vector<double> inside(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (nestings_[i].owner >= 0) outside[nestings_[i].owner] += all[i].nanoseconds;
    if (nestings_[i].parent >= 0) inside[nestings_[i].parent] += all[i].nanoseconds;
  }
  std::map<std::string, Cost> lines;
  for (size_t i = 0; i < all.size(); ++i) {
    const InstructionSummary& instruction = all[i].instruction;
    if (instruction.steps > 0) continue;  // A loop's time is that of its body.
    Cost own{all[i].nanoseconds, all[i].flops};
    // A call's own time is what the rows of its blocks do not account for. Calls that share a block
    // divide that in proportion to their times.
    if (const int owner = nestings_[i].owner; owner >= 0) {
      own = {own.nanoseconds * std::max(0.0, 1 - inside[owner] / std::max(outside[owner], 1.0))};
    }
    // A fused instruction is divided evenly among its ops.
    const auto ops = static_cast<double>(instruction.ops.size());
    for (const SourceOp& op : instruction.ops) {
      lines[op.source].nanoseconds += own.nanoseconds / ops;
      lines[op.source].flops += own.flops / ops;
    }
  }
  auto shown = LargestFirst(lines);
  shown.resize(std::min(shown.size(), kMostTableRows));
  out << "         ms   share  GFLOP/s  source line\n";
  for (const auto& [line, cost] : shown) {
    PrintCost(out, cost, total);
    out << "  " << line << '\n';
  }
  if (shown.size() < lines.size())
    out << "These are the " << shown.size() << " costliest of " << lines.size() << " lines.\n";
}

std::string Profiler::Table() const {
  const std::vector<Row> all = rows();
  double total = 1;
  for (size_t i = 0; i < all.size(); ++i) total += nestings_[i].parent < 0 ? all[i].nanoseconds : 0;
  std::ostringstream out;
  PrintKernels(out, all, total);
  out << '\n';
  PrintInstructions(out, all, total);
  out << '\n';
  PrintSourceLines(out, all, total);
  return out.str();
}

std::string Profiler::ChromeTrace() const {
  using Json = nlohmann::json;
  std::string text = R"({"traceEvents":[)";
  const char* separator = "";
  const auto add = [&](const Json& event) {
    text += std::exchange(separator, ",\n") +
            event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  for (size_t thread = 0; thread < lanes_.size(); ++thread) {
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"pid", 0},
         {"tid", thread},
         {"args", {{"name", Str("thread ", thread)}}}});
  }
  for (const Event& event : events()) {
    const Row& row = rows_[event.row];
    const auto& ops = row.instruction.ops;
    add({{"ph", "X"},
         {"name", row.instruction.kernel},
         {"pid", 0},
         {"tid", event.thread},
         {"ts", static_cast<double>(event.start) / 1e3},
         {"dur", static_cast<double>(event.duration) / 1e3},
         {"args",
          {{"plan", row.plan},
           {"instruction", row.position},
           {"ops", ListOps(ops)},
           {"step", event.step},
           {"source", ops.empty() ? "" : ops.front().source}}}});
  }
  return text + "]}\n";
}

}  // namespace oarlock
