#include "executor/compiler/loops/batch_size.h"

#include <algorithm>

namespace oarlock {
namespace {

int64_t LeadingRows(const GraphValue& value, int depth) {
  const Node* node = value.producer;
  if (node == nullptr || node->body != nullptr || depth > 1) return value.shape[0];
  for (const GraphValue* input : node->inputs) {
    if (input->rank() == 0 || input->size() != value.size()) continue;
    if (node->def->view && input->shape.back() == value.shape.back() &&
        value.shape[0] % input->shape[0] == 0)
      return input->shape[0];
    if (node->def->Is(kElementwise) && input->shape == value.shape &&
        LeadingRows(*input, depth + 1) != value.shape[0])
      return LeadingRows(*input, depth + 1);
  }
  return value.shape[0];
}

}  // namespace

int64_t BatchSizeOf(const GraphValue& value) {
  return value.rank() == 0 || value.size() == 0 ? 1 : LeadingRows(value, 0);
}

int64_t BatchSizeOf(const Region& body) {
  if (body.states > 0) return BatchSizeOf(*body.params.front());
  const auto largest = std::ranges::max_element(
      body.results, {}, [](const GraphValue* result) { return result->Bytes(); });
  return largest != body.results.end() ? BatchSizeOf(**largest) : 1;
}

}  // namespace oarlock
