#include "operators/cpu/codegen/step_writer.h"

#include <algorithm>
#include <utility>

#include "framework/program/handles.h"
#include "framework/registry.h"

namespace oarlock::cpu {
namespace {

// No exception can pass through generated code. The nested executor will meet it again.
bool RunCallout(std::byte* const* pointers, int64_t index) {
  const Callout& callout = reinterpret_cast<const Callout*>(pointers[StepWriter::kCallouts])[index];
  KernelContext context;
  context.scratch = pointers[LaneProgram::kFrame] + callout.scratch;
  context.workspace = pointers[LaneProgram::kFrame] + callout.workspace;
  try {
    callout.kernel->Run({pointers, callout.addresses.data()}, context);
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

StepWriter::StepWriter(const SmallLoop& loop, int vector_bytes)
    : loop_(loop), builder_(vector_bytes) {
  builder_.program.callee = RunCallout;
  auto& pointers = builder_.program.pointers;
  pointers.resize(kFirstCursor + loop.states, PointerKind::kFixed);
  pointers.resize(kFirstCursor + loop.sequences + loop.results.size(), PointerKind::kMoving);
  pointers.resize(pointers.size() + loop.outer_buffers, PointerKind::kOuter);
  ReadStates();
  if (!loop.has_predicate) return;
  const Elements& predicate = buffers_.at(loop.states - 1);
  const LaneType type = packer_.MaskTypeOf(predicate);
  const LaneWriter writer = packer_.WriterFor(type.lanes, 1);
  writer.Op(LaneOp::kGuard, writer.Not(packer_.Pack(predicate, type)));
}

void StepWriter::ReadStates() {
  for (int state = 0; state < loop_.states; ++state) {
    Operand first = loop_.results[state];
    first.buffer = state;
    const Elements in_memory = Read(first);
    Elements elements;
    if (in_memory.empty()) continue;
    const LaneType type = TypeOf(first.dtype, in_memory);
    for (const Chunk chunk : packer_.Cut(first.shape(), type.lanes)) {
      const int variable = builder_.program.variables++;
      const int bytes = packer_.WriterFor(type.lanes, chunk.count).bytes;
      variables_.push_back({state, chunk, type});
      builder_.section = Section::kBefore;
      const int value = packer_.Pack(std::span(in_memory).subspan(chunk.begin, chunk.count), type);
      builder_.Add({LaneOp::kSet, type.lanes, bytes, {value, kNoValue, kNoValue}, variable});
      builder_.section = Section::kBody;
      packer_.Unpack(
          builder_.Add(
              {.op = LaneOp::kGet, .dtype = type.lanes, .bytes = bytes, .immediate = variable}),
          type.lanes, chunk.count, elements);
    }
    buffers_[state] = std::move(elements);
  }
}

bool StepWriter::Write(std::span<const SmallLoop::Call* const> calls) {
  const SmallLoop::Call& call = *calls.front();
  builder_.flushes = call.flushes && !call.only_flushes;
  if (const std::optional<ElementwiseOp> op = call.def->elementwise) {
    if (call.def->Is(kReduction)) return Reduce(call, *op) || CallKernel(call);
    if (!CanTrace(*op, call.inputs.back().dtype, call.output().dtype))
      return ChangeLanes(call, *op) || CallKernel(call);
    Elementwise(calls);
    return true;
  }
  if (call.def == ops::kProduct) return Multiply(call) || (!call.packed && CallKernel(call));
  if (call.def == ops::kGather) return Gather(call) || CallKernel(call);
  return (call.def == ops::kCheckIndex && CheckIndices(call)) || CallKernel(call);
}

LaneProgram StepWriter::Finish() {
  struct Row {
    int value;
    Element first;
    int count;
    LaneType type;
  };
  std::vector<Row> rows;
  for (int i = loop_.states; i < std::ssize(loop_.results); ++i) {
    const Operand& result = loop_.results[i];
    const Elements elements = Read(result);
    if (elements.empty()) continue;
    const LaneType type = TypeOf(result.dtype, elements);
    for (const auto [begin, count] : packer_.Cut(result.shape(), type.lanes)) {
      rows.push_back({packer_.Pack(std::span(elements).subspan(begin, count), type, false),
                      InMemory(kFirstCursor + loop_.sequences + i, begin * ItemSize(result.dtype)),
                      count, type});
    }
  }
  std::vector<int> next;
  Elements elements;
  for (const auto& [state, chunk, type] : variables_) {
    if (chunk.begin == 0) elements = Read(loop_.results[state]);
    next.push_back(packer_.Pack(std::span(elements).subspan(chunk.begin, chunk.count), type));
  }
  for (const Row& row : rows) packer_.Store(row.value, row.first, row.count, row.type);

  for (int variable = 0; variable < std::ssize(variables_); ++variable) {
    const auto& [state, chunk, type] = variables_[variable];
    const int bytes = packer_.WriterFor(type.lanes, chunk.count).bytes;
    builder_.section = Section::kBody;
    builder_.Add({LaneOp::kSet, type.lanes, bytes, {next[variable], kNoValue, kNoValue}, variable});
    builder_.section = Section::kAfter;
    packer_.Store(
        builder_.Add(
            {.op = LaneOp::kGet, .dtype = type.lanes, .bytes = bytes, .immediate = variable}),
        InMemory(kFirstCursor + state, chunk.begin * ItemSize(loop_.results[state].dtype)),
        chunk.count, type);
  }
  return std::move(builder_.program);
}

LaneType StepWriter::TypeOf(DType dtype, const Elements& elements) const {
  return dtype == DType::kBool ? packer_.MaskTypeOf(elements) : LaneType{dtype};
}

Element StepWriter::At(const Operand& operand, int64_t offset) const {
  const auto found = buffers_.find(operand.buffer);
  return found != buffers_.end()
             ? found->second[offset]
             : InMemory(kFirstCursor + operand.buffer, offset * ItemSize(operand.dtype));
}

Elements StepWriter::Read(const Operand& operand) const {
  Elements elements(operand.size());
  for (int64_t i = 0; i < operand.size(); ++i)
    elements[i] = At(operand, operand.layout.offset + operand.layout.Locate(i));
  return elements;
}

void StepWriter::Define(const Operand& operand, std::span<const Element> elements) {
  Elements& buffer = buffers_[operand.buffer];
  buffer.resize(operand.buffer_size);
  for (int64_t i = 0; i < operand.size(); ++i)
    buffer[operand.layout.offset + operand.layout.Locate(i)] = elements[i];
}

// Parts of a concat that are not written yet are copied from the start of the frame, and never
// read.
Element StepWriter::Materialize(const Operand& operand) {
  const auto found = buffers_.find(operand.buffer);
  if (found == buffers_.end()) return InMemory(kFirstCursor + operand.buffer, 0);
  const Elements& elements = found->second;
  const int64_t size = ItemSize(operand.dtype);
  const int64_t start = builder_.Reserve(operand.buffer_size * size);
  const LaneType type = TypeOf(operand.dtype, elements);
  for (const auto [begin, count] : packer_.Cut({operand.buffer_size}, type.lanes)) {
    packer_.Store(packer_.Pack(std::span(elements).subspan(begin, count), type, false),
                  InMemory(LaneProgram::kFrame, start + begin * size), count, type);
  }
  return InMemory(LaneProgram::kFrame, start);
}

Elements StepWriter::Map(std::span<const Elements> inputs, std::span<const LaneType> types,
                         const std::vector<Chunk>& chunks, DType lanes, const Function& function) {
  Elements results;
  for (const auto [begin, count] : chunks) {
    SmallVector<int, 3> vectors;
    for (size_t i = 0; i < inputs.size(); ++i)
      vectors.push_back(packer_.Pack(std::span(inputs[i]).subspan(begin, count), types[i]));
    packer_.Unpack(function(packer_.WriterFor(lanes, count), vectors), lanes, count, results);
  }
  return results;
}

bool StepWriter::CallKernel(const PrimitiveCall& call) {
  // A kernel without a reference form may need the run's store.
  if (!(call.def->reference || call.def->lowering) || call.def->Is(kHasEffects)) return false;
  PrimitiveCall own = call;
  Callout callout;
  const auto bind = [&](Operand& operand, const Element& start) {
    operand.buffer = static_cast<int>(callout.addresses.size());
    callout.addresses.push_back({start.pointer, start.position});
  };
  for (Operand& input : own.inputs)
    bind(input, input.size() > 0 ? Materialize(input) : InMemory(LaneProgram::kFrame, 0));
  for (Operand& output : own.outputs) {
    const int64_t size = ItemSize(output.dtype);
    const int64_t start = builder_.Reserve(output.buffer_size * size);
    Elements elements(output.size());
    for (int64_t i = 0; i < output.size(); ++i) {
      elements[i] = InMemory(LaneProgram::kFrame,
                             start + (output.layout.offset + output.layout.Locate(i)) * size);
    }
    Define(output, elements);
    bind(output, InMemory(LaneProgram::kFrame, start));
  }
  callout.kernel = MakeKernel(own);
  const Kernel::Needs& needs = callout.kernel->needs();
  if (needs.uses_threads) return false;
  callout.scratch = builder_.Reserve(needs.scratch_bytes);
  callout.workspace = builder_.Reserve(needs.workspace_bytes);
  builder_.Add({.op = LaneOp::kCall, .dtype = DType::kInt64, .immediate = std::ssize(callouts_)});
  callouts_.push_back(std::move(callout));
  return true;
}

}  // namespace oarlock::cpu
