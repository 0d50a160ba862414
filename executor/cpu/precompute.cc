// Does at planning time the work that depends only on constants: it runs such calls, and packs
// constant weights. With w and s constant:
//
//   v = w * s                       p = constant, computed as pack(w * s)
//   y = product(x, v)       =>      y = packed product(x, p)
#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/cpu/derived_constants.h"
#include "executor/cpu/passes.h"
#include "framework/platform/float_mode.h"
#include "framework/program/evaluate.h"
#include "operators/cpu/image/convolution_kernel.h"
#include "operators/cpu/product/packed_weights.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/math/panels.h"

namespace oarlock {
namespace {

// A result that is larger than this and than its inputs together, such as a broadcast, is computed
// in each run, since each plan would hold one.
constexpr int64_t kLargestExpansionBytes = 64 << 10;

std::string Placement(const Operand& operand) {
  const Layout& layout = operand.layout;
  return Str(layout.shape, Shape(layout.strides), layout.offset);
}

std::string KeyOf(const PrimitiveCall& call) {
  std::ostringstream text;
  text << call.def->name << std::hexfloat << call.attrs << call.flushes;
  for (const Operand& input : call.inputs) text << Placement(input);
  return std::move(text).str();
}

void Compute(PrimitiveCall call, const std::vector<Tensor>& inputs, std::byte* output) {
  std::vector<std::byte*> buffers;
  const auto bind = [&](Operand& operand, std::byte* data) {
    operand.buffer = static_cast<int>(buffers.size());
    buffers.push_back(data);
  };
  for (size_t i = 0; i < inputs.size(); ++i) bind(call.inputs[i], inputs[i].data());
  bind(call.output(), output);
  RunAlone(*MakeKernel(call), buffers, call.flushes);
}

// The shape of the panels in which the call would read its second input, or 0-d. `transposed` tells
// how that input is made from panels.
Shape PanelsReadBy(const PrimitiveCall& call, bool transposed) {
  const Operand& weights = call.inputs[1];
  if (!weights.layout.IsDense() || weights.size() != weights.buffer_size) return {};
  if (transposed) {
    const auto kernel = cpu::MakePackedConvolution(call, {});
    return kernel != nullptr ? kernel->panels() : Shape();
  }
  return cpu::IsTunedProduct(call) && weights.layout.rank() == 2
             ? cpu::PanelsType(weights, call.isa).shape
             : Shape();
}

// Has products and convolutions read the panels that their weights are made from; see panels.h.
// `panels` maps each such buffer to the call that makes it, and `read` collects the buffers that
// are still read.
void ReadPanels(CallBlock& block, std::unordered_map<int, PrimitiveCall>& panels,
                std::unordered_set<int>& read) {
  const auto unpacks = [](const Group& group) {
    return group.kind == Group::Kind::kSingle && group.calls[0].def == &FromPanels();
  };
  for (Group& group : block.groups) {
    for (CallBlock& inner : group.blocks()) ReadPanels(inner, panels, read);
    if (unpacks(group)) panels.emplace(group.calls[0].output().buffer, group.calls[0]);
    if (group.kind == Group::Kind::kSingle && group.calls[0].inputs.size() > 1) {
      Operand& weights = group.calls[0].inputs[1];
      const auto found = panels.find(weights.buffer);
      if (found != panels.end() &&
          found->second.inputs[0].shape() ==
              PanelsReadBy(group.calls[0], found->second.attrs.Bool("transposed"))) {
        weights.buffer = found->second.inputs[0].buffer;
        group.kind = Group::Kind::kProduct;
        group.packed = true;
      }
    }
    ForEachRead(group, [&](int buffer) { read.insert(buffer); });
  }
  read.insert(block.results.begin(), block.results.end());
  std::erase_if(block.groups, [&](const Group& group) {
    return unpacks(group) && !read.contains(group.calls[0].output().buffer);
  });
}

// Makes the call's output a constant, if it can be one.
bool ComputeAhead(CallGraph& calls, const CallBlock& block, const PrimitiveCall& call) {
  const Operand& output = call.output();
  const auto is_tensor = [](const auto& attr) {
    // The cache key would print only a part of a tensor attribute.
    return std::holds_alternative<Tensor>(attr.second);
  };
  if (!CanFold(*call.def) || call.def->Is(kRandom) || call.outputs.size() > 1 ||
      output.size() != output.buffer_size || !output.layout.IsDense() ||
      std::any_of(call.attrs.begin(), call.attrs.end(), is_tensor) ||
      std::ranges::count(block.results, output.buffer) > 0) {
    return false;
  }
  std::vector<Tensor> inputs;
  int64_t input_bytes = 0;
  for (const Operand& input : call.inputs) {
    if (!inputs.emplace_back(calls.buffers[input.buffer].constant)) return false;
    input_bytes += inputs.back().type().Bytes();
  }
  Buffer& buffer = calls.buffers[output.buffer];
  if (buffer.type.Bytes() > std::max(input_bytes, kLargestExpansionBytes)) return false;
  buffer.constant = DerivedConstant(KeyOf(call), inputs, buffer.type, [&](std::byte* to) {
    Compute(call, inputs, to);
    calls.computed_bytes += buffer.type.Bytes();
  });
  return true;
}

void ComputeAllAhead(CallGraph& calls, CallBlock& block) {
  for (Group& group : std::exchange(block.groups, {})) {
    if (group.kind == Group::Kind::kBranch || group.kind == Group::Kind::kWhile) {
      for (CallBlock& inner : group.blocks()) ComputeAllAhead(calls, inner);
    }
    if (group.kind != Group::Kind::kSingle || !ComputeAhead(calls, block, group.calls[0]))
      block.groups.push_back(std::move(group));
  }
}

void PackConstants(CallGraph& calls, CallBlock& block) {
  for (Group& group : block.groups) {
    for (CallBlock& inner : group.blocks()) PackConstants(calls, inner);
    if (group.kind != Group::Kind::kSingle || group.calls[0].inputs.size() < 2) continue;
    Operand& weights = group.calls[0].inputs[1];
    const Buffer source = calls.buffers[weights.buffer];
    const std::optional<cpu::Packer> packer =
        source.constant ? cpu::PackerFor(group.calls[0]) : std::nullopt;
    if (!packer) continue;
    const TensorType type{weights.dtype, {packer->size}};
    weights.buffer = calls.Add(type, source.var).buffer;
    calls.buffers.back().constant =
        DerivedConstant(packer->format + Placement(weights), {source.constant}, type,
                        [&](std::byte* to) { packer->pack(source.constant.data(), to); });
    group.kind = Group::Kind::kProduct;
    group.packed = true;
  }
}

}  // namespace

void Precompute(CallGraph& calls) {
  // Pack in the floating-point mode that a run would use.
  const FloatMode mode(FloatMode::kFlushing);
  std::unordered_map<int, PrimitiveCall> panels;
  std::unordered_set<int> read;
  ReadPanels(calls.root, panels, read);
  ComputeAllAhead(calls, calls.root);
  PackConstants(calls, calls.root);
}

}  // namespace oarlock
