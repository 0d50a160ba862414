#include "executor/compiler/graph.h"

#include <ostream>

namespace oarlock {
namespace {

std::string Names(const std::vector<Item*>& items, bool with_types = false) {
  return Join(items, [&](Item* item) {
    item = Resolve(item);
    if (item->is_constant()) return Str(Attrs{{"constant", item->known}});
    return with_types ? Str('%', item->id, ": ", TensorType(*item)) : Str('%', item->id);
  });
}

void Print(std::ostream& out, const Region& region, const std::string& indent) {
  out << '(' << Names(region.params, true) << ") {\n";
  for (const Node* node : region.nodes) {
    out << indent << "  " << Names(node->outputs, true) << " = " << node->def->name << '('
        << Names(node->inputs) << ") " << node->attrs;
    if (node->body != nullptr) {
      out << node->body->steps << " steps, " << node->body->states << " states ";
      Print(out, *node->body, indent + "  ");
    }
    out << '\n';
  }
  out << indent << "  yield " << Names(region.results) << '\n' << indent << '}';
}

}  // namespace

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

Item* Graph::NewItem(ValueInfo info, Region* region, Node* producer) {
  items_.push_back({std::move(info), item_count(), region, producer});
  return &items_.back();
}

Item* Graph::AddSequence(Region& body, Item* sequence) {
  Item*& row = body.row_of[sequence];
  if (row != nullptr) return row;
  row = NewItem({{sequence->dtype, sequence->shape.Sub(1, sequence->rank())}}, &body);
  body.sequence_of[row] = sequence;
  body.loop->inputs.push_back(sequence);
  body.params.push_back(row);
  return row;
}

Item* Graph::Stack(Region& body, Item* item) {
  if (body.IsRow(item)) return Resolve(body.sequence_of[item]);
  Item*& stack = body.stack_of[item];
  if (stack != nullptr) return stack;
  stack = NewItem({{item->dtype, item->shape.Prepend(body.steps)}}, body.parent, body.loop);
  body.results.push_back(item);
  body.loop->outputs.push_back(stack);
  return stack;
}

int Graph::AddState(Region& body, Item* first) {
  const auto insert = [&](std::vector<Item*>& items, Item* item) {
    items.insert(items.begin() + body.states, item);
  };
  insert(body.loop->inputs, first);
  insert(body.params, NewItem({TensorType(*first)}, &body));
  insert(body.results, body.params[body.states]);
  insert(body.loop->outputs, NewItem({TensorType(*first)}, body.parent, body.loop));
  return body.states++;
}

Item* StepResult(const Item* item) {
  const Node* loop = item->producer;
  if (loop == nullptr || loop->body == nullptr) return nullptr;
  const auto index = std::ranges::find(loop->outputs, item) - loop->outputs.begin();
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
