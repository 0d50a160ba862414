#include "executor/explain.h"

#include <algorithm>
#include <sstream>

#include "executor/planning/plan.h"
#include "executor/report/explain_memory.h"
#include "executor/runtime/nested/loop_kernel.h"
#include "framework/formats/program_desc.h"
#include "framework/program/handles.h"
#include "framework/program/printable.h"

namespace oarlock {
namespace {

using Summaries = std::vector<InstructionSummary>;

SourceOp Described(const Op& op) {
  return {op.def->name, op.id, std::string(op.recomputed ? "recompute" : Name(op.role)),
          Printable(op.source)};
}

std::vector<ActivationSummary> Described(const std::vector<Activation>& activations) {
  std::vector<ActivationSummary> summaries;
  summaries.reserve(activations.size());
  for (const auto& [op, bytes, as_bits] : activations)
    summaries.push_back({Described(*op), bytes, as_bits});
  return summaries;
}

Summaries SummarizeBlock(const BlockPlan& plan, bool on_gpu) {
  Summaries summaries;
  for (const Instruction& instruction : plan.instructions) {
    summaries.push_back(Summarize(instruction));
    summaries.back().waits = on_gpu && instruction.kernel->needs().waits;
    const Compiled& compiled = *instruction.compiled;
    for (const BlockPlan* block : instruction.blocks) {
      Summaries inner = block != nullptr ? SummarizeBlock(*block, on_gpu) : Summaries();
      if (compiled.kind == Group::Kind::kLoop || compiled.kind == Group::Kind::kLayer) {
        summaries.back().body = std::move(inner);
      } else {
        summaries.back().body.push_back(
            {.kernel = compiled.sources.front()->def == ops::kCond ? "branch" : "iteration",
             .body = std::move(inner)});
      }
    }
  }
  return summaries;
}

std::vector<std::string> Lines(const std::vector<SourceOp>& ops) {
  std::vector<std::string> lines;
  for (const SourceOp& op : ops) {
    const char* prefix = op.role == "backward"    ? "backward of "
                         : op.role == "recompute" ? "recomputing "
                                                  : "";
    const std::string line = prefix + op.source;
    if (!op.source.empty() && std::find(lines.begin(), lines.end(), line) == lines.end())
      lines.push_back(line);
  }
  return lines;
}

void Print(std::ostream& out, const Summaries& block, const std::string& indent) {
  for (size_t index = 0; index < block.size(); ++index) {
    const InstructionSummary& summary = block[index];
    out << indent << index << ": ";
    if (summary.outputs.empty()) {
      out << summary.kernel;
    } else {
      out << Join(summary.outputs) << " = " << summary.kernel << '(' << Join(summary.inputs) << ')';
    }
    if (!summary.depends_on.empty()) out << " after " << Join(summary.depends_on);
    out << '\n';
    if (!summary.ops.empty()) out << indent << "     ops: " << ListOps(summary.ops) << '\n';
    if (summary.code_bytes > 0) {
      out << indent << "     generated code" << (summary.body.empty() ? "" : " for whole steps")
          << '\n';
    }
    if (summary.downloaded_bytes + summary.uploaded_bytes > 0) {
      out << indent << "     on the host: copies " << summary.downloaded_bytes
          << " bytes there, waits, and copies " << summary.uploaded_bytes << " back\n";
    } else if (summary.waits) {
      out << indent << "     the host waits for the GPU\n";
    }
    for (const std::string& line : Lines(summary.ops)) out << indent << "     " << line << '\n';
    if (summary.steps > 0 && !summary.body.empty()) {
      out << indent << "     " << summary.steps;
      if (summary.segment_steps > 0) out << " segments of " << summary.segment_steps;
      out << " steps";
      if (summary.row_shares > 1) out << ", with the rows in " << summary.row_shares << " shares";
      out << ":\n";
    }
    Print(out, summary.body, indent + "       ");
  }
}

// Graphviz also reads HTML's entities in a string.
std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\n' ? "\\n" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return quoted + '"';
}

void Draw(std::ostream& out, const Summaries& block, const std::string& prefix) {
  for (size_t index = 0; index < block.size(); ++index) {
    const InstructionSummary& summary = block[index];
    const std::string node = Str(prefix, '_', index);
    out << node
        << " [label=" << Quoted(Str(index, ": ", summary.kernel, '\n', ListOps(summary.ops)))
        << ", tooltip=" << Quoted(Join(summary.outputs)) << "];\n";
    for (const int before : summary.depends_on)
      out << prefix << '_' << before << " -> " << node << ";\n";
    if (summary.body.empty()) continue;
    out << "subgraph cluster_" << node
        << " {\nlabel=" << Quoted(summary.steps > 0 ? Str(summary.steps, " steps") : summary.kernel)
        << ";\n";
    Draw(out, summary.body, node);
    out << "}\n" << node << " -> " << node << "_0 [style=dashed];\n";
  }
}

}  // namespace

InstructionSummary Summarize(const Instruction& instruction) {
  InstructionSummary summary{.kernel = instruction.compiled->label,
                             .depends_on = instruction.after,
                             .flops = instruction.kernel->needs().flops,
                             .nanoseconds = instruction.kernel->needs().nanoseconds,
                             .width = instruction.width,
                             .code_bytes = instruction.kernel->needs().code_bytes,
                             .downloaded_bytes = instruction.kernel->needs().downloaded_bytes,
                             .uploaded_bytes = instruction.kernel->needs().uploaded_bytes};
  for (const Op* op : instruction.compiled->sources) summary.ops.push_back(Described(*op));
  for (size_t i = 0; i < instruction.buffers.size(); ++i) {
    (i < instruction.reads ? summary.inputs : summary.outputs)
        .push_back(Printable(instruction.buffers[i]->name));
  }
  if (instruction.compiled->kind == Group::Kind::kLoop) {
    summary.steps = static_cast<const LoopKernel*>(instruction.kernel)->steps();
    summary.row_shares = static_cast<const LoopKernel*>(instruction.kernel)->shares();
    summary.segment_steps = instruction.compiled->links.segments.length;
  }
  return summary;
}

std::string ListOps(const std::vector<SourceOp>& ops) {
  std::vector<std::pair<std::string, int>> counts;
  for (const SourceOp& op : ops) {
    const auto found = std::find_if(counts.begin(), counts.end(),
                                    [&](const auto& count) { return count.first == op.type; });
    ++(found != counts.end() ? *found : counts.emplace_back(op.type, 0)).second;
  }
  return Join(counts, [](const auto& count) {
    return count.second == 1 ? count.first : Str(count.first, " x", count.second);
  });
}

Explanation Explain(const Plan& plan) {
  const BlockPlan& root = plan.root().plan();
  const int64_t fixed = plan.peak_bytes() - root.arena_bytes;
  Ints live_bytes = root.live_bytes;
  for (int64_t& bytes : live_bytes) bytes += fixed;
  const bool on_gpu = plan.key().spec.target.device != Device::kCpu;
  return {SummarizeBlock(root, on_gpu),
          !root.before_commit.tasks.empty() || !root.after_commit.tasks.empty(),
          plan.peak_bytes(),
          fixed + root.lower_bound_bytes,
          SerializeProgram(plan.graph().program),
          plan.threads(),
          Described(plan.graph().activations.kept),
          Described(plan.graph().activations.recomputed),
          std::move(live_bytes),
          on_gpu,
          on_gpu && !root.needs.waits && CurrentFlags().new_executor_use_cuda_graph};
}

std::string Explanation::Text() const {
  std::ostringstream out;
  out << instructions.size() << " instructions, run "
      << (side_by_side ? "side by side" : "in program order") << (on_gpu ? " on the GPU" : "")
      << (captured ? ", as a CUDA graph when warm" : "") << "; peak " << peak_bytes
      << " bytes, lower bound " << lower_bound_bytes << '\n';
  Print(out, instructions, "");
  PrintMemory(out, *this);
  return out.str();
}

std::string Explanation::Dot() const {
  std::ostringstream out;
  out << "digraph plan {\nnode [shape=box];\n";
  Draw(out, instructions, "i");
  out << "}\n";
  return out.str();
}

}  // namespace oarlock
