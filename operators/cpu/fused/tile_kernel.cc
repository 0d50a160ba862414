#include "operators/cpu/fused/tile_kernel.h"

#include <algorithm>
#include <array>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/cpu/fused/tile_program.h"
#include "operators/cpu/fused/transpose_kernel.h"
#include "operators/cpu/operands.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {
namespace {

using Pointers = std::array<std::byte*, TileProgram::kMaxPointers>;

class TileKernel final : public Kernel {
 public:
  TileKernel(std::span<const PrimitiveCall> calls, const Ints& row_choices)
      : calls_(calls.begin(), calls.end()),
        program_(CompileTiles(calls, row_choices)),
        blocks_(BlocksOf(program_.reduced_rows)) {
    needs_ = {program_.scratch_bytes, 0, program_.nanoseconds, program_.flops};
    needs_.code_bytes = program_.code_bytes;
    const int64_t pieces = program_.reduced_rows == 0
                               ? program_.rows
                               : program_.rows / program_.reduced_rows * blocks_;
    needs_.uses_threads =
        pieces > 1 && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
    for (const auto& accumulator : program_.accumulators) {
      partial_offsets_.push_back(needs_.workspace_bytes);
      if (blocks_ > 1)
        needs_.workspace_bytes += RoundUp(pieces * accumulator.row_bytes, kAlignment);
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t begin = context.rows.Begin(program_.rows);
    const int64_t end = context.rows.End(program_.rows);
    if (program_.reduced_rows != 0) return RunReducingRows(buffers, context, begin, end);
    if (!needs_.uses_threads) {
      Pointers pointers;
      return program_.Run(buffers, context.scratch, pointers.data(), begin, end);
    }
    // When there are many rows, each may be a single element. They are then split in multiples of
    // 64, so that tasks do not share cache lines.
    const int64_t grain = end - begin > 4096 ? 64 : 1;
    const int64_t grains = CeilDiv(end - begin, grain);
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, grains);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      Pointers pointers;
      program_.Run(buffers, own.scratch, pointers.data(), begin + grains * task / tasks * grain,
                   std::min(end, begin + grains * (task + 1) / tasks * grain));
    });
  }

  bool CanOverwrite(int read, int written) const override {
    return cpu::CanOverwrite(calls_, read, written);
  }

  bool CanShareRows(int64_t parts, const std::vector<bool>& changing) const override {
    return program_.rows / std::max<int64_t>(program_.reduced_rows, 1) % parts == 0 &&
           StayInParts(calls_, parts, changing);
  }

 private:
  static std::byte* OutputRow(const Buffers& buffers, const TileProgram::Accumulator& accumulator,
                              int64_t row) {
    return FirstByte(buffers, accumulator.output) + row * accumulator.row_bytes;
  }

  void RunReducingRows(const Buffers& buffers, KernelContext& context, int64_t begin,
                       int64_t end) const {
    const int64_t reduced = program_.reduced_rows;
    std::byte* const workspace = context.workspace;
    const auto partial = [&](size_t i, int64_t block) {
      return workspace + partial_offsets_[i] + block * program_.accumulators[i].row_bytes;
    };
    const int64_t first = begin / reduced * blocks_;
    const int64_t count = (end - begin) / reduced * blocks_;
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, count);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      Pointers pointers;
      for (int64_t block = first + count * task / tasks; block < first + count * (task + 1) / tasks;
           ++block) {
        for (size_t i = 0; i < partial_offsets_.size(); ++i) {
          const auto& accumulator = program_.accumulators[i];
          pointers[accumulator.pointer] =
              blocks_ > 1 ? partial(i, block) : OutputRow(buffers, accumulator, block);
        }
        const int64_t start = block / blocks_ * reduced;
        program_.Run(buffers, own.scratch, pointers.data(),
                     start + reduced * (block % blocks_) / blocks_,
                     start + reduced * (block % blocks_ + 1) / blocks_);
      }
    });
    for (size_t i = 0; blocks_ > 1 && i < partial_offsets_.size(); ++i) {
      const auto& accumulator = program_.accumulators[i];
      for (int64_t row = begin / reduced; row < end / reduced; ++row) {
        Combine(accumulator, partial(i, row * blocks_), blocks_,
                OutputRow(buffers, accumulator, row));
      }
    }
  }

  // Reduces the blocks' partial results, one row each, into `result`. The tree reduction works in
  // place, so it overwrites `rows`.
  static void Combine(const TileProgram::Accumulator& accumulator, std::byte* rows, int64_t count,
                      std::byte* result) {
    const VectorStep& step = accumulator.finish;
    for (; count > frozen::kColumnBlockFanIn; count = CeilDiv(count, frozen::kColumnBlockFanIn)) {
      for (int64_t first = 0; first < count; first += frozen::kColumnBlockFanIn) {
        const std::array pointers = {
            rows + first / frozen::kColumnBlockFanIn * accumulator.row_bytes,
            rows + first * accumulator.row_bytes};
        step.function(step, pointers.data(), std::min(frozen::kColumnBlockFanIn, count - first),
                      step.columns);
      }
    }
    step.function(step, std::array{result, rows}.data(), count, step.columns);
  }

  std::vector<PrimitiveCall> calls_;
  TileProgram program_;
  int64_t blocks_;
  Ints partial_offsets_;
};

}  // namespace

bool HasVectorCode(const PrimitiveCall& call) {
  if (!call.def->elementwise) return false;
  return LibraryFor(call.isa).find({.op = *call.def->elementwise,
                                    .input = call.inputs.back().dtype,
                                    .output = call.output().dtype,
                                    .reduce = call.def->Is(kReduction)
                                                  ? VectorForm::Reduce::kRows
                                                  : VectorForm::Reduce::kNone}) != nullptr;
}

std::unique_ptr<Kernel> MakeTileKernel(const PrimitiveCall& call) {
  if (IsTransposition(call)) return MakeTransposeKernel(call);
  const Ints choices = HasVectorCode(call) ? RowChoices(call) : Ints();
  return choices.empty() ? nullptr : MakeFusedKernel({&call, 1}, choices);
}

std::unique_ptr<Kernel> MakeFusedKernel(std::span<const PrimitiveCall> calls,
                                        const Ints& row_choices) {
  return std::make_unique<TileKernel>(calls, row_choices);
}

// Overwriting is safe if each element of `read` is read no later than the step that writes the same
// element of `written`.
bool CanOverwrite(std::span<const PrimitiveCall> calls, int read, int written) {
  const auto whole = [](const Operand& operand) {
    return operand.size() == operand.buffer_size && operand.layout.IsDense();
  };
  const auto writer = std::find_if(calls.begin(), calls.end(), [&](const PrimitiveCall& call) {
    return call.output().buffer == written;
  });
  if (writer == calls.end() || !writer->def->Is(kElementwise) || !whole(writer->output()))
    return false;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    for (const Operand& input : call->inputs) {
      if (input.buffer == read &&
          (call > writer || !whole(input) || input.dtype != writer->output().dtype ||
           input.size() != writer->output().size())) {
        return false;
      }
    }
  }
  return true;
}

bool StayInParts(std::span<const PrimitiveCall> calls, int64_t parts,
                 const std::vector<bool>& changing) {
  const auto stays = [&](const Operand& operand) {
    return IsTemporary(operand) || !changing[operand.buffer] || operand.StaysInParts(parts);
  };
  return std::all_of(calls.begin(), calls.end(), [&](const PrimitiveCall& call) {
    return stays(call.output()) && std::all_of(call.inputs.begin(), call.inputs.end(), stays);
  });
}

}  // namespace oarlock::cpu
