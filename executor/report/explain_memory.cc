#include "executor/report/explain_memory.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <ostream>

#include "framework/error.h"

namespace oarlock {
namespace {

constexpr size_t kChartColumns = 72;
constexpr int kChartRows = 8;
constexpr int kLabelWidth = 10;

// Formats a size, as in "512 B", "1.5 kB" or "134 MB".
std::string Rounded(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"kB", "MB", "GB", "TB"}) {
    if (size < 999.5) break;
    size /= 1000;
    unit = larger;
  }
  return Str(std::setprecision(3), size, ' ', unit);
}

// Prints the activations grouped by source line, with the most bytes first.
void PrintByLine(std::ostream& out, const char* title,
                 const std::vector<ActivationSummary>& activations) {
  struct Line {
    int64_t bytes = 0;
    std::vector<SourceOp> ops;
  };
  std::map<std::string, Line> by_source;
  int64_t total = 0;
  for (const auto& [op, bytes, as_bits] : activations) {
    Line& line = by_source[op.source];
    line.bytes += bytes;
    line.ops.push_back(op);
    if (as_bits) line.ops.back().type += " as bits";
    total += bytes;
  }
  if (by_source.empty()) return;
  std::vector<std::pair<std::string, Line>> lines(by_source.begin(), by_source.end());
  std::ranges::stable_sort(lines, std::greater(),
                           [](const auto& line) { return line.second.bytes; });
  out << '\n' << title << ", " << Rounded(total) << ":\n";
  for (const auto& [source, line] : lines)
    out << std::setw(kLabelWidth) << Rounded(line.bytes) << "  " << source << "  ["
        << ListOps(line.ops) << "]\n";
}

// The letter under a column of the chart: the phase of the instruction, which is the one with the
// most live bytes in that column.
char PhaseOf(const InstructionSummary& instruction) {
  const auto recomputes = [](const SourceOp& op) { return op.role == "recompute"; };
  if (std::ranges::any_of(instruction.ops, recomputes)) return 'r';
  return instruction.ops.empty() ? 'u' : instruction.ops.front().role.front();
}

void PrintChart(std::ostream& out, const Explanation& plan) {
  const std::vector<int64_t>& live = plan.live_bytes;
  const size_t columns = std::min(live.size(), kChartColumns);
  if (columns == 0 || plan.lower_bound_bytes == 0) return;
  std::vector<size_t> fullest;
  for (size_t column = 0; column < columns; ++column) {
    const auto at = [&](size_t edge) {
      return live.begin() + static_cast<int64_t>(live.size() * edge / columns);
    };
    fullest.push_back(std::max_element(at(column), at(column + 1)) - live.begin());
  }
  out << "\nMemory over time, from the first instruction to the last:\n";
  for (int row = kChartRows; row > 0; --row) {
    const int64_t unit = plan.lower_bound_bytes / kChartRows;
    std::string bars;
    for (const size_t index : fullest) bars += live[index] > unit * row - unit / 2 ? '#' : ' ';
    bars.erase(bars.find_last_not_of(' ') + 1);
    out << std::setw(kLabelWidth) << (row % 2 == 0 ? Rounded(unit * row) : "") << " |" << bars
        << '\n';
  }
  out << std::string(kLabelWidth + 2, ' ');
  for (const size_t index : fullest) out << PhaseOf(plan.instructions[index]);
  out << '\n'
      << std::string(kLabelWidth + 2, ' ') << "(f)orward, (b)ackward, (r)ecompute, (u)pdate\n";
}

}  // namespace

void PrintMemory(std::ostream& out, const Explanation& plan) {
  PrintByLine(out, "Kept for backward", plan.kept);
  PrintByLine(out, "Recomputed", plan.recomputed);
  PrintChart(out, plan);
}

}  // namespace oarlock
