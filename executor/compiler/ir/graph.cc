#include "executor/compiler/ir/graph.h"

#include <ostream>

namespace oarlock {
namespace {

std::string Names(const GraphValues& values, bool with_types = false) {
  return Join(values, [&](GraphValue* value) {
    value = Resolve(value);
    if (value->is_constant()) return Str(Attrs{{"constant", value->known}});
    return with_types ? Str('%', value->id, ": ", TensorType(*value)) : Str('%', value->id);
  });
}

void Print(std::ostream& out, const Region& region, const std::string& indent) {
  out << '(' << Names(region.params, true) << ") {\n";
  for (const Node* node : region.nodes) {
    out << indent << "  " << Names(node->outputs, true) << " = " << node->def->name << '('
        << Names(node->inputs) << ')';
    if (const std::string attrs = Str(node->attrs); !attrs.empty()) out << ' ' << attrs;
    if (node->body != nullptr) {
      out << ' ' << node->body->steps << " steps, " << node->body->states << " states ";
      Print(out, *node->body, indent + "  ");
    }
    for (const Region* block : node->blocks) Print(out << ' ', *block, indent + "  ");
    out << '\n';
  }
  out << indent << "  yield " << Names(region.results) << '\n' << indent << '}';
}

void AddBlocksIn(const Region& region, std::vector<Region*>& closed) {
  for (const Node* node : region.nodes) {
    if (node->body != nullptr) AddBlocksIn(*node->body, closed);
    closed.insert(closed.end(), node->blocks.begin(), node->blocks.end());
  }
}

}  // namespace

std::vector<Region*> Graph::ClosedRegions() const {
  std::vector<Region*> closed = {const_cast<Region*>(&root())};
  for (size_t next = 0; next < closed.size(); ++next) AddBlocksIn(*closed[next], closed);
  return closed;
}

bool Region::IsWithin(const Region* other) const {
  return this == other || (parent != nullptr && parent->IsWithin(other));
}

void Region::Index() {
  sequence_of = row_of = stack_of = {};
  for (size_t i = states; i < params.size(); ++i) {
    sequence_of[params[i]] = loop->inputs[i];
    row_of[loop->inputs[i]] = params[i];
  }
  for (size_t i = states; i < results.size(); ++i) stack_of[results[i]] = loop->outputs[i];
}

GraphValue* Graph::NewValue(ValueInfo info, Region* region, Node* producer) {
  values_.push_back({std::move(info), value_count(), region, producer});
  return &values_.back();
}

GraphValue* Graph::AddSequence(Region& body, GraphValue* sequence) {
  GraphValue*& row = body.row_of[sequence];
  if (row != nullptr) return row;
  row = NewValue({{sequence->dtype, sequence->shape.Sub(1, sequence->rank())}}, &body);
  body.sequence_of[row] = sequence;
  body.loop->inputs.push_back(sequence);
  body.params.push_back(row);
  return row;
}

GraphValue* Graph::Stack(Region& body, GraphValue* value) {
  if (body.IsRow(value)) return Resolve(body.sequence_of[value]);
  GraphValue*& stack = body.stack_of[value];
  if (stack != nullptr) return stack;
  stack = NewValue({{value->dtype, value->shape.Prepend(body.steps)}}, body.parent, body.loop);
  body.results.push_back(value);
  body.loop->outputs.push_back(stack);
  return stack;
}

int Graph::AddState(Region& body, GraphValue* first) {
  const auto insert = [&](GraphValues& values, GraphValue* value) {
    values.insert(values.begin() + body.states, value);
  };
  insert(body.loop->inputs, first);
  insert(body.params, NewValue({TensorType(*first)}, &body));
  insert(body.results, body.params[body.states]);
  insert(body.loop->outputs, NewValue({TensorType(*first)}, body.parent, body.loop));
  return body.states++;
}

GraphValue* StepResult(const GraphValue* value) {
  const Node* loop = value->producer;
  if (loop == nullptr || loop->body == nullptr) return nullptr;
  const auto index = std::ranges::find(loop->outputs, value) - loop->outputs.begin();
  return index >= loop->body->states ? loop->body->results[index] : nullptr;
}

const Op* Graph::Repeat(const Op* source) {
  if (source->recomputed) return source;
  Op& repeat = repeats->try_emplace(source, *source).first->second;
  repeat.role = Role::kBackward;
  repeat.recomputed = true;
  return &repeat;
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  Print(out, graph.root(), "");
  return out << '\n';
}

}  // namespace oarlock
