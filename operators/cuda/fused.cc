// A fused group is split into phases. Within a phase, each thread takes one element through all of
// the calls, in registers. Values that a later phase reads go through memory. If the rows are short
// or many, one kernel runs all phases, with several threads per row and a barrier between phases.
// Otherwise each phase is its own kernel, with one thread per element.
#include "operators/cuda/fused.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "framework/registry.h"
#include "operators/cuda/elementary.h"
#include "operators/fusion/elementwise_ops.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cuda {
namespace {

// These four follow from the hardware's limits, and have not been tuned on a GPU.
constexpr int64_t kWidestSharedRow = 16 * kThreads;
constexpr int64_t kBlocksToFillGpu = 512;
constexpr int64_t kLeastTermsPerLane = 16;
constexpr int64_t kMostWords = 500;  // The arguments of a kernel stay within 4 KB.

struct Phase {
  int64_t size = 0;  // The number of elements that each call iterates over.
  std::vector<const PrimitiveCall*> calls = {};
  int64_t words = 0;  // An upper bound on the kernel arguments that the phase needs.
};

// The name of the op's function in device/elementwise.cuh. A test checks that the file defines one
// for every ElementwiseOp.
std::string DeviceFunction(const PrimitiveCall& call) {
  return Str(call.def->Is(kReduction) ? "reduce_" : "op_", Name(*call.def->elementwise), '<',
             DeviceType(call.output().dtype), '>');
}

Layout Flat(const Operand& x) { return x.layout.Collapse(0, x.layout.rank()); }

bool SameElements(const Operand& a, const Operand& b) {
  return a.buffer == b.buffer && a.dtype == b.dtype && Flat(a) == Flat(b);
}

// Returns the call in the phase whose result holds this operand in a register, or null.
const PrimitiveCall* Holder(const Phase& phase, const Operand& input) {
  const auto found = std::ranges::find_if(phase.calls, [&](const PrimitiveCall* call) {
    return call->def->Is(kElementwise) && SameElements(call->output(), input);
  });
  return found != phase.calls.end() ? *found : nullptr;
}

int64_t MostWords(const PrimitiveCall& call) {
  int64_t words = 2 + 2 * std::max(Flat(call.output()).rank(), 1);
  for (const Operand& input : call.inputs) words += 2 * std::max(Flat(input).rank(), 1);
  return words;
}

bool FitsPhase(const PrimitiveCall& call, const Phase& phase) {
  const auto ready = [&](const Operand& input) {
    return Holder(phase, input) != nullptr ||
           std::ranges::none_of(phase.calls, [&](const PrimitiveCall* earlier) {
             return earlier->output().buffer == input.buffer;
           });
  };
  return call.inputs[0].size() == phase.size && phase.words + MostWords(call) <= kMostWords &&
         std::ranges::all_of(call.inputs, ready);
}

bool FitsInt(const Operand& x) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  int64_t reach = 0;
  for (int axis = 0; axis < x.layout.rank(); ++axis)
    reach += (x.shape()[axis] - 1) * std::abs(x.layout.strides[axis]);
  return std::max(reach, x.size()) < kLimit;
}

class KernelWriter {
 public:
  Launch Write(std::span<const Phase> phases, int64_t rows) {
    int64_t widest = 1;
    for (const Phase& phase : phases) widest = std::max(widest, phase.size / rows);
    const uint64_t lanes = std::bit_ceil<uint64_t>(std::min(widest, kThreads));
    words_ = {rows, std::countr_zero(lanes)};
    for (const Phase& phase : phases) {
      if (&phase != phases.data()) text_ << "__syncthreads();\n";
      WritePhase(phase, rows);
    }
    std::set<std::pair<ElementwiseOp, DType>> ops;
    std::string functions;
    for (const Phase& phase : phases) {
      for (const PrimitiveCall* call : phase.calls) {
        const auto [op, added] = ops.emplace(*call->def->elementwise, call->output().dtype);
        if (added) functions += ElementarySource(op->first, op->second);
      }
    }
    return MakeLaunch(
        Str("using Index = ", narrow_ ? "int" : "i64", ";\n",
            "const int lanes = 1 << a.words[1];\n"
            "const int lane = threadIdx.x & (lanes - 1);\n"
            "const Index row = (i64{blockIdx.x} * kThreads + threadIdx.x) >> a.words[1];\n"
            "const bool active = row < a.words[0];\n",
            text_.str()),
        CeilDiv(rows * static_cast<int64_t>(lanes), kThreads), std::move(words_), functions);
  }

 private:
  // Returns source text for the address of the operand's element at `index`.
  std::string Element(const Operand& x, const char* index) {
    narrow_ &= FitsInt(x);
    // A single element is given rank 1, so that it needs no separately compiled kernel.
    const Layout flat = x.size() > 1 ? Flat(x) : Layout{{1}, {0}};
    const size_t first = words_.size();
    words_.emplace_back(x);
    const std::string address =
        Str("reinterpret_cast<", DeviceType(x.dtype), "*>(a.words[", first, "])");
    for (int axis = flat.rank() - 1; axis > 0; --axis)
      words_.insert(words_.end(), {flat.shape[axis], flat.strides[axis]});
    words_.emplace_back(flat.strides[0]);
    return Str(address, " + Locate<", flat.rank(), ">(", index, ", a.words + ", first + 1, ")");
  }

  std::string Define(const Operand& x, const std::string& expression, std::ostream& out) {
    registers_.emplace_back(&x, Str('v', registers_.size()));
    out << "const " << DeviceType(x.dtype) << ' ' << registers_.back().second << " = " << expression
        << ";\n";
    return registers_.back().second;
  }

  std::string Read(const Operand& x, std::ostream& out) {
    for (const auto& [held, name] : registers_) {
      if (SameElements(*held, x)) return name;
    }
    return Define(x, Str("Load(", Element(x, "i"), ")"), out);
  }

  // Stores come last, so that an output may alias an input.
  void WritePhase(const Phase& phase, int64_t rows) {
    registers_.clear();
    text_ << "{\nconst Index columns = active ? a.words[" << words_.size() << "] : 0;\n";
    words_.emplace_back(phase.size / rows);
    std::ostringstream body;
    std::ostringstream stores;
    std::ostringstream after;
    int partials = 0;
    for (const PrimitiveCall* call : phase.calls) {
      const Operand& output = call->output();
      const std::string op = DeviceFunction(*call);
      const std::string inputs =
          Join(call->inputs, [&](const Operand& x) { return Read(x, body); });
      if (call->def->Is(kElementwise)) {
        const std::string value = Define(output, Str(op, '(', inputs, ')'), body);
        if (!IsTemporary(output))
          stores << "*(" << Element(output, "i") << ") = " << value << ";\n";
        continue;
      }
      const std::string partial = Str('f', partials++);
      text_ << "auto " << partial << " = " << op << "::Start();\n";
      body << partial << " = " << op << "::Combine(" << partial << ", " << inputs << ");\n";
      after << partial << " = ReduceLanes<" << op << ">(" << partial << ", lane, lanes, 1);\n"
            << "if (active && lane == 0) *(" << Element(output, "row") << ") = " << partial
            << ";\n";
    }
    text_ << "for (Index column = lane; column < columns; column += lanes) {\n"
          << "const Index i = row * columns + column;\n"
          << body.str() << stores.str() << "}\n"
          << after.str() << "}\n";
  }

  std::ostringstream text_;
  Words words_;
  std::vector<std::pair<const Operand*, std::string>> registers_;
  bool narrow_ = true;  // Whether 32 bits hold every index.
};

// A long reduction with few outputs takes two rounds: it reduces pieces, and then their partial
// results. The split depends only on the shape.
void AddReduction(Recipe& recipe, const PrimitiveCall& call) {
  const Shape& shape = call.inputs[0].shape();
  const int end = static_cast<int>(call.attrs.Int("end"));
  const int64_t inner = shape.Count(end, shape.rank());
  const int64_t outputs = call.output().size();
  constexpr int64_t kWarp = 32;
  const auto power = [](int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); };
  const std::string_view type = DeviceType(call.output().dtype);
  Operand from = recipe.Dense(call.inputs[0]);
  for (int64_t length = shape.Count(static_cast<int>(call.attrs.Int("begin")), end);;) {
    const int64_t lanes = std::min(power(length), kThreads / std::min(power(inner), kWarp));
    const int64_t tiles = CeilDiv(outputs, kThreads / lanes);
    const int64_t pieces = std::max<int64_t>(
        std::min(length / lanes / kLeastTermsPerLane, kBlocksToFillGpu / tiles), 1);
    const Operand to =
        pieces == 1 ? call.output() : recipe.Temporary(from.dtype, {outputs * pieces});
    recipe.commands.emplace_back(
        MakeLaunch(Str("ReducePieces<", DeviceFunction(call), ", ", type, ">(Words{a.words});\n"),
                   tiles * pieces, {to, from, outputs, length, inner, pieces, lanes}));
    if (pieces == 1) return;
    from = to;
    length = pieces;
  }
}

class GroupWriter {
 public:
  GroupWriter(Recipe& recipe, std::vector<PrimitiveCall> calls, int64_t rows)
      : recipe_(recipe), calls_(std::move(calls)), rows_(rows) {
    const auto short_rows = [&](const PrimitiveCall& call) {
      return call.inputs[0].size() / rows <= kWidestSharedRow;
    };
    by_rows_ = rows >= kBlocksToFillGpu || (rows > 0 && std::ranges::all_of(calls_, short_rows));
  }

  void Write() {
    Cut();
    PlaceTemporaries();
    for (size_t first = 0, end = 0; first < phases_.size(); first = end) {
      int64_t words = phases_[first].words;
      for (end = first + 1; by_rows_ && end < phases_.size() && !StandsAlone(phases_[end]) &&
                            (words += phases_[end].words) <= kMostWords;)
        ++end;
      const Phase& phase = phases_[first];
      const bool flat = end == first + 1 && std::ranges::all_of(phase.calls, [](const auto* call) {
                          return call->def->Is(kElementwise);
                        });
      if (StandsAlone(phase)) {
        AddReduction(recipe_, *phase.calls[0]);
      } else {
        recipe_.commands.emplace_back(KernelWriter().Write(
            std::span(phases_).subspan(first, end - first), flat ? phase.size : rows_));
      }
    }
  }

 private:
  bool StandsAlone(const PrimitiveCall& call) const {
    return call.def->Is(kReduction) && (!by_rows_ || ReducedRows(call) != 0);
  }
  bool StandsAlone(const Phase& phase) const { return StandsAlone(*phase.calls[0]); }

  void Cut() {
    std::ranges::stable_partition(calls_, [](const auto& call) { return ReducedRows(call) == 0; });
    for (const PrimitiveCall& call : calls_) {
      if (phases_.empty() || StandsAlone(call) || StandsAlone(phases_.back()) ||
          !FitsPhase(call, phases_.back()))
        phases_.push_back({call.inputs[0].size()});
      phases_.back().calls.push_back(&call);
      phases_.back().words += MostWords(call);
    }
  }

  // Allocates workspace for each temporary that does not live entirely in registers.
  void PlaceTemporaries() {
    std::map<int, Operand> places;
    for (const Phase& phase : phases_) {
      for (const PrimitiveCall* call : phase.calls) {
        for (const Operand& x : call->inputs) {
          if (IsTemporary(x) && Holder(phase, x) == nullptr && !places.contains(x.buffer))
            places[x.buffer] = recipe_.Temporary(x.dtype, {x.buffer_size});
        }
      }
    }
    const auto move = [&](Operand& x) {
      const auto place = places.find(x.buffer);
      if (place == places.end()) return;
      x.buffer = kWorkspace;
      x.layout.offset += place->second.layout.offset;
    };
    for (PrimitiveCall& call : calls_) {
      std::ranges::for_each(call.inputs, move);
      move(call.output());
    }
  }

  Recipe& recipe_;
  std::vector<PrimitiveCall> calls_;
  int64_t rows_;
  bool by_rows_;
  std::vector<Phase> phases_;
};

}  // namespace

void AddFused(Recipe& recipe, std::vector<PrimitiveCall> calls, int64_t rows) {
  GroupWriter(recipe, std::move(calls), rows).Write();
}

}  // namespace oarlock::cuda
