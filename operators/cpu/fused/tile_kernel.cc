#include "operators/cpu/tile_kernel.h"

#include <algorithm>
#include <array>

#include "framework/place.h"
#include "framework/registry.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/tile_program.h"
#include "operators/cpu/tile_rules.h"

namespace oarlock::cpu {
namespace {

using Pointers = std::array<std::byte*, TileProgram::kMaxPointers>;

class TileKernel final : public Kernel {
 public:
  TileKernel(std::span<const PrimitiveCall> calls, const Ints& row_choices)
      : calls_(calls.begin(), calls.end()),
        program_(CompileTiles(calls, row_choices)),
        blocks_(BlocksOf(program_.folded_rows)) {
    needs_ = {program_.scratch_bytes, 0, program_.nanoseconds, program_.flops};
    const int64_t pieces =
        program_.folded_rows == 0 ? program_.rows : program_.rows / program_.folded_rows * blocks_;
    needs_.uses_threads = pieces > 1 && needs_.nanoseconds >= kWorthSplittingNanoseconds;
    for (const auto& accumulator : program_.accumulators) {
      partial_offsets_.push_back(needs_.workspace_bytes);
      if (blocks_ > 1)
        needs_.workspace_bytes += RoundUp(pieces * accumulator.row_bytes, kAlignment);
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t begin = context.rows.Begin(program_.rows);
    const int64_t end = context.rows.End(program_.rows);
    if (program_.folded_rows != 0) return RunFolding(buffers, context, begin, end);
    if (!needs_.uses_threads) {
      Pointers pointers;
      return program_.Run(buffers, context.scratch, pointers.data(), begin, end);
    }
    // Where rows are many they may be single elements, and tasks should not share cache lines.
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
    return program_.rows / std::max<int64_t>(program_.folded_rows, 1) % parts == 0 &&
           StayInParts(calls_, parts, changing);
  }

 private:
  static std::byte* OutputRow(const Buffers& buffers, const TileProgram::Accumulator& accumulator,
                              int64_t row) {
    return FirstByte(buffers, accumulator.output) + row * accumulator.row_bytes;
  }

  void RunFolding(const Buffers& buffers, KernelContext& context, int64_t begin,
                  int64_t end) const {
    const int64_t folded = program_.folded_rows;
    std::byte* const workspace = context.workspace;
    const auto partial = [&](size_t i, int64_t block) {
      return workspace + partial_offsets_[i] + block * program_.accumulators[i].row_bytes;
    };
    const int64_t first = begin / folded * blocks_;
    const int64_t count = (end - begin) / folded * blocks_;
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
        const int64_t start = block / blocks_ * folded;
        program_.Run(buffers, own.scratch, pointers.data(),
                     start + folded * (block % blocks_) / blocks_,
                     start + folded * (block % blocks_ + 1) / blocks_);
      }
    });
    for (size_t i = 0; blocks_ > 1 && i < partial_offsets_.size(); ++i) {
      const auto& accumulator = program_.accumulators[i];
      for (int64_t row = begin / folded; row < end / folded; ++row) {
        const std::array pointers = {OutputRow(buffers, accumulator, row),
                                     partial(i, row * blocks_)};
        accumulator.finish.function(accumulator.finish, pointers.data(), blocks_,
                                    accumulator.finish.columns);
      }
    }
  }

  std::vector<PrimitiveCall> calls_;
  TileProgram program_;
  int64_t blocks_;
  Ints partial_offsets_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTileKernel(const PrimitiveCall& call) {
  const Ints choices = RowChoices(call);
  return choices.empty() ? nullptr : MakeFusedKernel({&call, 1}, choices);
}

std::unique_ptr<Kernel> MakeFusedKernel(std::span<const PrimitiveCall> calls,
                                        const Ints& row_choices) {
  return std::make_unique<TileKernel>(calls, row_choices);
}

// Each element must be read, if at all, by the step that writes its place or by an earlier one.
bool CanOverwrite(std::span<const PrimitiveCall> calls, int read, int written) {
  const auto whole = [](const Operand& operand) {
    return operand.size() == operand.buffer_size && operand.layout.IsDense();
  };
  const auto writer = std::find_if(calls.begin(), calls.end(), [&](const PrimitiveCall& call) {
    return call.output.buffer == written;
  });
  if (writer == calls.end() || !writer->def->Is(kElementwise) || !whole(writer->output))
    return false;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    for (const Operand& input : call->inputs) {
      if (input.buffer == read &&
          (call > writer || !whole(input) || input.dtype != writer->output.dtype ||
           input.size() != writer->output.size())) {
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
    return stays(call.output) && std::all_of(call.inputs.begin(), call.inputs.end(), stays);
  });
}

}  // namespace oarlock::cpu
