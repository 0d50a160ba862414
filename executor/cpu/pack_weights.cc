// Packs the loop-invariant right operand of a matrix product into the kernel's format once, before
// the loop, instead of in every step or iteration:
//
//   loop {                          p = pack(w)
//     h = product(h, w)     =>      loop {
//   }                                 h = packed product(h, p)
//                                   }
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/cpu/passes.h"
#include "operators/cpu/product/product_kernel.h"

namespace oarlock {
namespace {

void CollectChanging(const CallBlock& block, std::unordered_set<int>& changing) {
  changing.insert(block.params.begin(), block.params.end());
  for (const Group& group : block.groups) {
    ForEachWrite(group, [&](int buffer) { changing.insert(buffer); });
    for (const CallBlock& inner : group.blocks()) CollectChanging(inner, changing);
  }
}

struct Packs {
  std::vector<Group> groups;
  // For each buffer, the indices in `groups` of the packs that read it.
  std::unordered_map<int, std::vector<size_t>> of_buffer;
};

// Appends a pack to `before` for each product in `block` whose right operand is not `changing`.
void PackFixed(CallGraph& calls, CallBlock& block, const std::unordered_set<int>& changing,
               Packs& before) {
  for (Group& group : block.groups) {
    for (CallBlock& inner : group.blocks()) PackFixed(calls, inner, changing, before);
    if (group.kind != Group::Kind::kSingle || !cpu::IsTunedProduct(group.calls[0])) continue;
    Operand& matrix = group.calls[0].inputs[1];
    if (matrix.layout.rank() != 2 || changing.contains(matrix.buffer)) continue;
    std::vector<size_t>& known = before.of_buffer[matrix.buffer];
    auto pack = std::ranges::find_if(
        known, [&](size_t old) { return before.groups[old].calls[0].inputs[0] == matrix; });
    if (pack == known.end()) {
      const Operand packed =
          calls.Add({matrix.dtype, {cpu::PackedSize(matrix)}}, calls.buffers[matrix.buffer].var);
      pack = known.insert(known.end(), before.groups.size());
      before.groups.push_back({Group::Kind::kPack,
                               {{.inputs = {matrix}, .outputs = {packed}, .isa = calls.target.isa}},
                               group.sources});
    }
    matrix.buffer = before.groups[*pack].calls[0].output().buffer;
    matrix.layout.offset = 0;
    group.kind = Group::Kind::kProduct;
    group.packed = true;
  }
}

// Outer loops first, so that each matrix is packed as seldom as it can be.
void PackIn(CallGraph& calls, CallBlock& block) {
  for (Group& group : std::exchange(block.groups, {})) {
    if (group.kind == Group::Kind::kWhile ||
        (group.kind == Group::Kind::kLoop && group.nested->steps > 1)) {
      std::unordered_set<int> changing;
      CollectChanging(group.nested->body(), changing);
      Packs packs;
      PackFixed(calls, group.nested->body(), changing, packs);
      std::ranges::move(packs.groups, std::back_inserter(block.groups));
    }
    for (CallBlock& inner : group.blocks()) PackIn(calls, inner);
    block.groups.push_back(std::move(group));
  }
}

}  // namespace

void PackWeights(CallGraph& calls) { PackIn(calls, calls.root); }

}  // namespace oarlock
