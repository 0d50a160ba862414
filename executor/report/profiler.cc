#include "executor/profiler.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "executor/call_kernel.h"
#include "executor/plan.h"

namespace oarlock {
namespace {

constexpr size_t kMaxEvents = 1'000'000;

struct Cost {
  double nanoseconds = 0;
  double flops = 0;
};

void PrintCost(std::ostream& out, const Cost& cost, double total) {
  out << std::fixed << std::setprecision(3) << std::setw(11) << cost.nanoseconds / 1e6
      << std::setprecision(1) << std::setw(7) << 100 * cost.nanoseconds / total << '%'
      << std::setw(9) << cost.flops / std::max(cost.nanoseconds, 1.0);
}

}  // namespace

void Profiler::BeginRun(const std::shared_ptr<const Plan>& plan, int threads) {
  if (std::find(plans_.begin(), plans_.end(), plan) == plans_.end()) {
    plans_.push_back(plan);
    AddRows(plan->root().plan().instructions, "", 1);
  }
  lanes_.resize(std::max<size_t>(lanes_.size(), threads));
  for (Lane& lane : lanes_) lane.totals.resize(rows_.size());
}

void Profiler::AddRows(const std::vector<Instruction>& block, const std::string& prefix,
                       int64_t shares) {
  for (size_t index = 0; index < block.size(); ++index) {
    row_of_.emplace(&block[index], rows_.size());
    const Row row = {Str(prefix, index), Summarize(block[index])};
    rows_.push_back(row);
    shares_.push_back(shares);
    if (block[index].body != nullptr)
      AddRows(block[index].body->plan().instructions, row.position + '.',
              row.instruction.row_shares);
    int branch = 0;
    for (const BlockPlan* called : CalledPlans(block[index])) {
      if (called != nullptr) AddRows(called->instructions, Str(row.position, '.', branch, '.'), 1);
      ++branch;
    }
  }
}

void Profiler::Record(const Instruction& instruction, const RunContext& context, int64_t start) {
  const int64_t duration = Now() - start;
  const int row = row_of_.at(&instruction);
  Lane& lane = lanes_[context.worker];
  lane.totals[row].calls += 1;
  lane.totals[row].nanoseconds += static_cast<double>(duration);
  if (lane.events.size() < kMaxEvents)
    lane.events.push_back({row, context.worker, context.step, start, duration});
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> rows = rows_;
  for (size_t i = 0; i < rows.size(); ++i) {
    double calls = 0;
    for (const Lane& lane : lanes_) {
      calls += lane.totals[i].calls / static_cast<double>(shares_[i]);
      rows[i].nanoseconds += lane.totals[i].nanoseconds / static_cast<double>(shares_[i]);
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

std::string Profiler::Table() const {
  const std::vector<Row> all = rows();
  double total = 1;
  for (const Row& row : all)
    total += row.position.find('.') == std::string::npos ? row.nanoseconds : 0;

  std::ostringstream out;
  std::map<std::string, Cost> lines;
  out << "instruction         ms   share  GFLOP/s    calls  kernel: ops\n";
  for (const Row& row : all) {
    const InstructionSummary& instruction = row.instruction;
    out << std::left << std::setw(11) << row.position << std::right;
    PrintCost(out, {row.nanoseconds, row.flops}, total);
    out << std::setw(9) << row.calls << "  " << instruction.kernel << ": "
        << ListOps(instruction.ops) << '\n';
    if (instruction.steps > 0) continue;  // A loop's time is that of its body.
    // A call's own time is what the rows of its blocks, which follow it, do not account for.
    Cost own{row.nanoseconds, row.flops};
    const std::string prefix = row.position + '.';
    for (const Row* inner = &row + 1;
         inner != all.data() + all.size() && inner->position.starts_with(prefix); ++inner) {
      if (std::ranges::count(inner->position, '.') == std::ranges::count(prefix, '.') + 1)
        own.nanoseconds -= inner->nanoseconds;
    }
    // A fused instruction is divided evenly among its ops.
    const auto ops = static_cast<double>(instruction.ops.size());
    for (const SourceOp& op : instruction.ops) {
      lines[op.source].nanoseconds += own.nanoseconds / ops;
      lines[op.source].flops += own.flops / ops;
    }
  }
  std::vector<std::pair<std::string, Cost>> sorted(lines.begin(), lines.end());
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return a.second.nanoseconds > b.second.nanoseconds;
  });
  out << "\n         ms   share  GFLOP/s  source line\n";
  for (const auto& [line, cost] : sorted) {
    PrintCost(out, cost, total);
    out << "  " << line << '\n';
  }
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
          {{"instruction", row.position},
           {"ops", ListOps(ops)},
           {"step", event.step},
           {"source", ops.empty() ? "" : ops.front().source}}}});
  }
  return text + "]}\n";
}

}  // namespace oarlock
