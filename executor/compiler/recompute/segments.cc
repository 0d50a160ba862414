#include "executor/compiler/recompute/segments.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "executor/compiler/ir/copier.h"
#include "executor/compiler/ir/graph_builder.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/simplify/small_tables.h"
#include "framework/program/handles.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

using GraphValues = GraphValues;
using Lengths = std::span<const int64_t>;

// Whether the node must not be replayed. The first run stacks its outputs, and replays read those
// stacks.
bool RunsOnce(const Node& node) {
  return node.def->Is(kHasEffects) ||
         (node.source->force_mirroring == false && !node.def->view && node.body == nullptr);
}

bool IsCuttable(const Node* node) {
  return node->body != nullptr && node->body->forward == nullptr &&
         std::ranges::none_of(node->body->nodes, [](const Node* inner) {
           return inner->body != nullptr && AnyNode(*inner, RunsOnce);
         });
}

// Whether the input's first axis is the same step axis as that of the node's output.
bool RunsAlong(const GraphValue* input, const Node& node) {
  const GraphValue* output = node.output();
  return input->rank() > 0 && input->shape[0] == output->shape[0] &&
         (node.def->Is(kElementwise) ? input->rank() == output->rank()
                                     : node.def->view && input == Resolve(node.inputs[0]));
}

// Whether any range of steps of the node's output can be computed from the same range of its
// inputs.
bool WorksByRows(const Node* node) {
  if (node == nullptr || node->body != nullptr || RunsOnce(*node) || node->output()->is_constant())
    return false;
  if (node->def == ops::kGather) return IsFromSmallTable(node->output());
  if (node->def == ops::kIota) return node->output()->dtype == DType::kInt64;
  return node->def->Is(kElementwise) ||
         (node->def == ops::kReshape && RunsAlong(Resolve(node->inputs[0]), *node));
}

// Whether a few cheap ops compute the sequence from step numbers and from values that exist anyway,
// as for the keys of dropout and the masks of sequence_length. Each segment can then compute its
// own part, and the whole sequence need not exist. A gather from a small table counts whatever its
// indices are, since the rules of small_tables.h must see it inside the segment.
bool IsDerived(GraphValue* sequence, int depth = 0) {
  constexpr int kDeepest = 12;
  const Node* node = sequence->producer;
  if (!WorksByRows(node)) return BaseOf(sequence)->producer == nullptr;
  if (node->def == ops::kGather) return true;
  return depth < kDeepest && std::ranges::all_of(
                                 node->inputs,
                                 [&](GraphValue* input) {
                                   return !RunsAlong(Resolve(input), *node) ||
                                          IsDerived(Resolve(input), depth + 1);
                                 });
}

// Segments of one length, one after another.
struct Piece {
  int64_t first_step;
  int64_t length;
  int64_t count;
};

// Divides the steps into one or two pieces, in the order of time. A second piece costs a copy of
// the loop's code and of its outputs, so a somewhat shorter length that divides the steps is
// preferred.
std::vector<Piece> PiecesOf(int64_t steps, int64_t wanted) {
  for (int64_t length = wanted; 4 * length >= 3 * wanted; --length) {
    if (steps % length == 0) return {{0, length, steps / length}};
  }
  return {{0, wanted, steps / wanted}, {steps - steps % wanted, steps % wanted, 1}};
}

// A range of a loop's steps, with the loop's inputs for that range.
struct StepRange {
  Region* region;
  int64_t steps;
  GraphValues states;
  GraphValues sequences = {};
};

// One emitted run of the forward loop: either an uncut loop, or a loop over segments for each
// piece.
struct ForwardRun {
  GraphValues outputs;
  // For an uncut loop: maps the step's values to their copies.
  std::unique_ptr<Copier> whole = nullptr;
  std::vector<Region*> pieces = {};
};

// A scatter_add of a gradient loop's stack into zeros, such as the gradient of an embedding.
struct Scatter {
  const Node* node;
  size_t stack;  // The index of its rows among the loop's outputs.
};

GraphValues Concatenated(GraphValues first, std::span<GraphValue* const> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Cuts one loop and its gradient loops. The old loops are left unchanged, as the patterns that the
// new ones are copied from.
class LoopCutter : private GraphBuilder {
 public:
  LoopCutter(Graph& graph, Node& loop, Lengths lengths)
      : GraphBuilder(graph), forward_(*loop.body), lengths_(lengths) {
    reuse = false;
    for (const Node* node : forward_.nodes) {
      if (RunsOnce(*node)) once_.insert(once_.end(), node->outputs.begin(), node->outputs.end());
    }
  }

  void ReplaceForward() {
    const StepRange all = WholeOf(*forward_.loop);
    first_run_ = WriteForward(all, lengths_, false);
    replay_sequences_ =
        Concatenated(all.sequences, std::span(first_run_.outputs).last(once_.size()));
    Replace(*forward_.loop, first_run_.outputs);
  }

  // `nodes` are those of the loop's region. Each scatter among them moves into the segments, with
  // its table as one more state and its indices as one more sequence.
  void ReplaceGradient(Node& loop, std::span<Node* const> nodes) {
    scatters_ = ScattersOf(loop, nodes);
    StepRange all = WholeOf(loop);
    region = all.region;
    for (const Scatter& scatter : scatters_) {
      GraphValue* const table = scatter.node->output();
      source = scatter.node->source;
      all.states.push_back(Unwrap(Full(Wrap(table), SizesOf(table->shape), 0)));
      all.sequences.push_back(scatter.node->inputs[1]);
    }
    GraphValues outputs = WriteGradient(*loop.body, all, first_run_, replay_sequences_, lengths_);
    const auto tables = outputs.begin() + loop.body->states;
    for (size_t i = 0; i < scatters_.size(); ++i) Replace(*scatters_[i].node, {tables[i]});
    Replace(loop,
            Concatenated({outputs.begin(), tables}, {tables + scatters_.size(), outputs.end()}));
  }

 private:
  // Whether a sequence of the forward loop is gathered from a small table by these indices.
  bool IndexesSmallTable(const GraphValue* indices) const {
    return std::ranges::any_of(WholeOf(*forward_.loop).sequences, [&](GraphValue* sequence) {
      const Node* gather = Resolve(sequence)->producer;
      return WorksByRows(gather) && gather->def == ops::kGather &&
             Resolve(gather->inputs[1]) == indices;
    });
  }

  // The scatters of the gradient loop's stacks by the indices of a small table.
  std::vector<Scatter> ScattersOf(const Node& loop, std::span<Node* const> nodes) const {
    std::vector<Scatter> scatters;
    for (const Node* node : nodes) {
      if (node->def != ops::kScatterAdd || !IsFilledWith(Resolve(node->inputs[0]), 0)) continue;
      const GraphValue* rows = Resolve(node->inputs[2]);
      const auto stack = std::ranges::find(loop.outputs, rows) - loop.outputs.begin();
      if (rows->producer == &loop && stack >= loop.body->states &&
          IndexesSmallTable(Resolve(node->inputs[1])))
        scatters.push_back({node, static_cast<size_t>(stack)});
    }
    return scatters;
  }

  static StepRange WholeOf(const Node& loop) {
    const auto split = loop.inputs.begin() + loop.body->states;
    return {loop.body->parent,
            loop.body->steps,
            {loop.inputs.begin(), split},
            {split, loop.inputs.end()}};
  }

  static void Replace(const Node& loop, const GraphValues& outputs) {
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      loop.outputs[i]->replacement = outputs[i];
      outputs[i]->var = loop.outputs[i]->var;
    }
  }

  static Lengths Shorter(Lengths lengths, int64_t steps) {
    while (!lengths.empty() && lengths.front() >= steps) lengths = lengths.subspan(1);
    return lengths;
  }

  // A loop like `pattern`, with params but no nodes or results.
  Region& Open(const Region& pattern, const StepRange& range, const Op* op) {
    Node* loop = graph().NewNode(
        {pattern.loop->def, {}, Concatenated(range.states, range.sequences), {}, op});
    Region& body = *graph().NewRegion({.parent = range.region,
                                       .loop = loop,
                                       .steps = range.steps,
                                       .states = static_cast<int>(range.states.size()),
                                       .reverse = pattern.reverse});
    loop->body = &body;
    for (const GraphValue* input : loop->inputs) {
      const int axes = std::ssize(body.params) < body.states ? 0 : 1;
      body.params.push_back(
          graph().NewValue({{input->dtype, input->shape.Sub(axes, input->rank())}}, &body));
    }
    return body;
  }

  GraphValues Close(Region& body, GraphValues results) {
    body.results = std::move(results);
    for (const GraphValue* result : body.results) {
      const bool state = std::ssize(body.loop->outputs) < body.states;
      body.loop->outputs.push_back(graph().NewValue(
          {{result->dtype, state ? result->shape : result->shape.Prepend(body.steps)}}, body.parent,
          body.loop));
    }
    body.parent->nodes.push_back(body.loop);
    return body.loop->outputs;
  }

  // Copies the step of `pattern` into `body` and closes the loop. The body's params beyond those of
  // the pattern replace the values in `given`.
  GraphValues CopyStep(const Region& pattern, Region& body, Copier& copier, bool is_replay,
                       const GraphValues& given, const GraphValues& more_results) {
    const GraphValues params = Concatenated(pattern.params, given);
    for (size_t i = 0; i < params.size(); ++i) {
      copier.Map(params[i], body.params[i]);
      body.params[i]->var = params[i]->var;
    }
    for (const Node* node : pattern.nodes) {
      if (!is_replay || !RunsOnce(*node)) copier.Copy(*node, body);
    }
    GraphValues results = Concatenated(pattern.results, more_results);
    for (GraphValue*& result : results) result = copier.Of(result);
    return Close(body, std::move(results));
  }

  // The piece's steps of a sequence, as [segments, steps, ...].
  GraphValue* SplitSteps(GraphValue* sequence, const Piece& piece) {
    Shape shape = sequence->shape;
    shape[0] = piece.length;
    const Value steps =
        Slice(Wrap(sequence), 0, piece.first_step, piece.first_step + piece.length * piece.count);
    return Unwrap(Reshape(steps, SizesOf(shape.Prepend(piece.count))));
  }

  // Returns one segment's part of a sequence. A `derived` sequence is computed inside the segment;
  // see IsDerived. All readers get the same value, so that Simplify can merge their equal work.
  GraphValue* SegmentOf(GraphValue* sequence, Region& body, const Piece& piece, bool derived) {
    GraphValue*& part = parts_[{&body, sequence}];
    if (part == nullptr) part = WriteSegmentOf(sequence, body, piece, derived);
    return part;
  }

  GraphValue* WriteSegmentOf(GraphValue* sequence, Region& body, const Piece& piece, bool derived) {
    const Node* node = sequence->producer;
    const Op* op = body.loop->source;
    region = body.parent;
    source = op;
    if (!derived || !WorksByRows(node))
      return graph().AddSequence(body, SplitSteps(sequence, piece));
    Shape shape = sequence->shape;
    shape[0] = piece.length;
    Values inputs;
    if (node->def == ops::kIota) {
      const Value starts = Iota(Wrap(sequence), piece.count) * piece.length + piece.first_step;
      inputs = {Wrap(graph().AddSequence(body, Unwrap(starts)))};
    }
    for (GraphValue* input : node->inputs) {
      if (RunsAlong(Resolve(input), *node)) input = SegmentOf(Resolve(input), body, piece, true);
      inputs.push_back(Wrap(input));
    }
    if (node->def == ops::kGather) {
      GraphValue* const indices = Unwrap(inputs[1]);
      inputs[1] = Wrap(SegmentOf(indices, body, piece, IsDerived(indices)));
    }
    region = &body;
    source = op->role == Role::kForward || node->source->role != Role::kForward
                 ? node->source
                 : graph().Repeat(node->source);
    if (node->def->Is(kElementwise) || node->def == ops::kGather)
      return Unwrap(Emit(*node->def, inputs, node->attrs).front());
    if (node->def->view) return Unwrap(Reshape(inputs[0], SizesOf(shape)));
    return Unwrap(Iota(inputs[0], piece.length) + inputs[0]);
  }

  Value MergeSteps(GraphValue* stack) {
    Shape shape = stack->shape.Sub(1, stack->rank());
    shape[0] *= stack->shape[0];
    return Reshape(Wrap(stack), SizesOf(shape));
  }

  // Writes a loop over the segments of each piece. `write(segment, piece)` writes the work of one
  // segment, and returns its final states and its stacks. This function returns the same for the
  // whole range.
  template <class Write>
  GraphValues OverSegments(const Region& pattern, const StepRange& range, int64_t length,
                           const Op* op, const Write& write) {
    const std::vector<Piece> pieces = PiecesOf(range.steps, length);
    GraphValues states = range.states;
    std::vector<Values> stacks;  // For each stack, the part that each piece produces.
    const auto here = [&] {
      region = range.region;
      source = op;
    };
    for (size_t done = 0; done < pieces.size(); ++done) {
      const size_t index = pattern.reverse ? pieces.size() - 1 - done : done;
      const Piece& piece = pieces[index];
      here();
      Region& body = Open(pattern, {range.region, piece.count, states}, op);
      body.segments = {piece.length, piece.first_step};
      StepRange segment{&body, piece.length, body.params};
      for (GraphValue* sequence : range.sequences)
        segment.sequences.push_back(
            SegmentOf(Resolve(sequence), body, piece, IsDerived(Resolve(sequence))));
      states = Close(body, write(segment, index));
      here();
      stacks.resize(states.size() - body.states, Values(pieces.size()));
      for (size_t i = 0; i < stacks.size(); ++i)
        stacks[i][index] = MergeSteps(states[body.states + i]);
      states.resize(body.states);
    }
    for (const Values& parts : stacks)
      states.push_back(Unwrap(parts.size() == 1 ? parts[0] : Concat(parts, 0)));
    return states;
  }

  // The first run also stacks `once_`, and a replay has those stacks as its last sequences.
  ForwardRun WriteForward(const StepRange& range, Lengths lengths, bool replay) {
    lengths = Shorter(lengths, range.steps);
    const Op* op = replay ? graph().Repeat(forward_.loop->source) : forward_.loop->source;
    ForwardRun run;
    if (lengths.empty()) {
      run.whole = std::make_unique<Copier>(graph(), replay);
      Region& body = Open(forward_, range, op);
      run.whole->Map(&forward_, &body);
      run.outputs = CopyStep(forward_, body, *run.whole, replay, replay ? once_ : GraphValues(),
                             replay ? GraphValues() : once_);
      run.pieces = {&body};
      return run;
    }
    run.pieces.resize(2);
    run.outputs = OverSegments(
        forward_, range, lengths.front(), op, [&](const StepRange& segment, size_t piece) {
          run.pieces[piece] = segment.region;
          // This run keeps no inner states, but is still cut to the shortest length, since the loop
          // passes batch work over all steps of a segment and that takes memory.
          return WriteForward(segment, lengths.subspan(std::max<size_t>(lengths.size() - 1, 1)),
                              replay)
              .outputs;
        });
    return run;
  }

  // Writes the gradient loop of an uncut run, and then the scatters. Their tables and indices are
  // the last states and sequences of `range`.
  GraphValues WriteUncutGradient(const Region& pattern, const StepRange& range,
                                 const ForwardRun& run) {
    StepRange own = range;
    own.states.resize(pattern.states);
    own.sequences.resize(range.sequences.size() - scatters_.size());
    Region& body = Open(pattern, own, pattern.loop->source);
    body.forward = body.gradient_of = run.pieces[0];
    run.whole->StopRepeating();
    const GraphValues outputs = CopyStep(pattern, body, *run.whole, false, {}, {});
    GraphValues states(outputs.begin(), outputs.begin() + pattern.states);
    region = range.region;
    for (size_t i = 0; i < scatters_.size(); ++i) {
      source = scatters_[i].node->source;
      states.push_back(
          Unwrap(Call(ops::kScatterAdd, {Wrap(range.states[pattern.states + i]),
                                         Wrap(range.sequences[own.sequences.size() + i]),
                                         Wrap(outputs[scatters_[i].stack])})));
    }
    return Concatenated(states, std::span(outputs).subspan(pattern.states));
  }

  // `sequences` are those that a replay of `run` takes.
  GraphValues WriteGradient(const Region& pattern, StepRange range, const ForwardRun& run,
                            const GraphValues& sequences, Lengths lengths) {
    if (run.whole != nullptr) return WriteUncutGradient(pattern, range, run);
    lengths = Shorter(lengths, range.steps);
    const auto own = std::ssize(range.sequences);
    range.sequences = Concatenated(range.sequences, sequences);
    return OverSegments(
        pattern, range, lengths.front(), pattern.loop->source,
        [&](StepRange segment, size_t piece) {
          Region& forward = *run.pieces[piece];
          segment.region->forward = segment.region->gradient_of = &forward;
          const StepRange again{segment.region,
                                segment.steps,
                                {forward.params.begin(), forward.params.begin() + forward.states},
                                {segment.sequences.begin() + own, segment.sequences.end()}};
          segment.sequences.resize(own);
          return WriteGradient(pattern, segment, WriteForward(again, lengths.subspan(1), true),
                               again.sequences, lengths.subspan(1));
        });
  }

  const Region& forward_;
  Lengths lengths_;
  GraphValues once_;  // The values of the step that are not computed again.
  ForwardRun first_run_;
  GraphValues replay_sequences_;
  std::vector<Scatter> scatters_;  // Those of the gradient loop that is being cut.
  std::map<std::pair<const Region*, const GraphValue*>, GraphValue*> parts_;  // See SegmentOf.
};

}  // namespace

void CutIntoSegments(Graph& graph, std::span<const int64_t> lengths) {
  std::unordered_map<const Region*, LoopCutter> cutters;
  const std::vector<Region*> regions = graph.ClosedRegions();
  // Inner ones first, since cutting a loop copies the blocks inside it.
  for (Region* region : std::views::reverse(regions)) {
    const std::vector<Node*> nodes = std::exchange(region->nodes, {});
    for (Node* node : nodes) {
      if (IsCuttable(node) && node->body->steps > lengths.back()) {
        cutters.try_emplace(node->body, graph, *node, lengths).first->second.ReplaceForward();
      } else if (node->body != nullptr && cutters.contains(node->body->forward)) {
        cutters.at(node->body->forward).ReplaceGradient(*node, nodes);
      } else {
        region->nodes.push_back(node);
      }
    }
  }
  RemoveDeadCode(graph);
}

int64_t LongestCuttableLoop(const Graph& graph) {
  int64_t steps = 0;
  for (const Region* region : graph.ClosedRegions()) {
    for (const Node* node : region->nodes) {
      if (IsCuttable(node)) steps = std::max(steps, node->body->steps);
    }
  }
  return steps;
}

}  // namespace oarlock
