#include "framework/passes/gradient_loops.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "framework/passes/replay.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

using Vars = std::vector<Var*>;

Vars Part(const Vars& vars, int64_t begin, int64_t end) {
  return {vars.begin() + begin, vars.begin() + end};
}

Vars Joined(std::initializer_list<Vars> parts) {
  Vars all;
  for (const Vars& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// `names`, with each of `old` mapped to the variable at its place in `now`.
Renames With(Renames names, const Vars& old, const Vars& now) {
  for (size_t i = 0; i < old.size(); ++i) names[old[i]] = now[i];
  return names;
}

class LoopWriter {
 public:
  LoopWriter(const VersionedOp& gradient, const VersionedOp& forward)
      : program_(*gradient.reads.front()->block->program),
        gradient_(*gradient.op),
        forward_(*forward.op),
        gradient_inputs_(Part(gradient.reads, 1, std::ssize(gradient_.inputs))),
        forward_inputs_(Part(forward.reads, 1, std::ssize(forward_.inputs))),
        control_(forward.reads.front()),
        names_(Renamed(forward_, forward.reads)) {
    // A step's own variables get their names when the step is copied.
    for (const auto& [var, version] : Renamed(gradient_, gradient.reads)) {
      if (program_.cursor().block->Sees(*var)) names_.emplace(var, version);
    }
  }

  Vars ForStaticRnn() {
    const Block& step = *forward_.body;
    const Block& back = *gradient_.body;
    const int states = forward_.states();
    const Vars history = History(step, control_, forward_.attrs.Bool("reverse"));
    Block& block = NewBlock(Joined({back.params, step.params}), [&](const Vars& params) {
      return ReplayStepAndGradient(back, With(names_, Joined({back.params, step.params}), params));
    });
    const Vars sequences = Part(forward_inputs_, states, std::ssize(forward_inputs_));
    return Recurrent(Joined({{control_}, gradient_inputs_, history, sequences}), gradient_.states(),
                     gradient_.attrs.Bool("reverse"), block);
  }

  Vars ForWhile() {
    const Block& iteration = *forward_.blocks.front();
    const Block& back = *gradient_.blocks.front();
    const Vars first = Part(gradient_inputs_, 0, gradient_.states());
    const auto go_back = [&](const Vars& params) {
      return ReplayBlock(back, With(names_, back.params, params));
    };
    Var* const count = CountIterations();
    const auto keeps_shape = [](const Var* state, const Var* in) {
      return state->shape == in->shape;
    };
    if (iteration.parent == &program_.root() &&
        std::ranges::equal(iteration.params, forward_inputs_, keeps_shape)) {
      const Vars history = History(iteration, count, false);
      return Recurrent(Joined({{count}, first, history}), gradient_.states(), true,
                       NewBlock(back.params, go_back));
    }
    const Vars like = Part(back.params, 0, gradient_.states());
    return Repeat(count, like, first, [&](Var* left, const Vars& states) {
      const Vars before =
          Repeat(left, iteration.params, forward_inputs_, [&](Var*, const Vars& now) {
            return Part(Advance(iteration, now), 0, forward_.states());
          });
      return go_back(Joined({states, before}));
    });
  }

 private:
  Var* Integer(int64_t value) {
    return &VarOf(program_.Constant(Tensor::Scalar(DType::kInt64, value)));
  }

  Var* Apply(const OpHandle& op, Var* a, Var* b) {
    return program_.Append(*op, {a, b}, {}).outputs.front();
  }

  // A block whose params are like these variables, and whose results `build` returns.
  Block& NewBlock(const Vars& like, const std::function<Vars(const Vars&)>& build) {
    CursorGuard cursor(program_);
    Block& block = program_.AddBlock(cursor->block);
    cursor->block = &block;
    for (const Var* var : like) {
      Var& param = program_.AddTemporary(block, var->name + "@AGAIN", {TensorType(*var)});
      param.stop_gradient = var->stop_gradient;
      param.contents = var->contents;
      block.params.push_back(&param);
    }
    block.results = build(block.params);
    return block;
  }

  Vars Advance(const Block& step, const Vars& params) {
    return ReplayBlock(step, With(names_, step.params, params));
  }

  Vars Recurrent(const Vars& inputs, int states, bool reverse, Block& block) {
    return program_
        .Append(FindOp("recurrent"), inputs, {{"states", states}, {"reverse", reverse}}, {}, &block)
        .outputs;
  }

  // `inputs` start with the predicate. Returns the last states.
  Vars While(const Vars& inputs, Block& block) {
    const int64_t states = std::ssize(block.params);
    const Op& loop =
        program_.Append(*ops::kWhile, inputs, {{"states", states}}, {}, nullptr, {&block});
    return Part(loop.outputs, 0, states);
  }

  // The states that each of the forward loop's steps starts from, stacked.
  Vars History(const Block& step, Var* steps, bool reverse) {
    const int states = forward_.states();
    if (states == 0) return {};
    Block& block = NewBlock(step.params, [&](const Vars& params) {
      return Joined({Part(Advance(step, params), 0, states), Part(params, 0, states)});
    });
    const Vars outputs = Recurrent(Joined({{steps}, forward_inputs_}), states, reverse, block);
    return Part(outputs, states, std::ssize(outputs));
  }

  Var* CountIterations() {
    const Block& iteration = *forward_.blocks.front();
    CursorGuard cursor(program_);
    if (iteration.parent == &program_.root()) cursor->block = iteration.parent;
    Var* const zero = Integer(0);
    Block& block = NewBlock(Joined({iteration.params, {zero}}), [&](const Vars& params) {
      Vars next = Advance(iteration, params);
      next.insert(next.end() - 1, Apply(ops::kAdd, params.back(), Integer(1)));
      return next;
    });
    return While(Joined({{control_}, forward_inputs_, {zero}}), block).back();
  }

  // Replaces the states `count` times with `body(left, states)`, where `left` counts down to 0.
  Vars Repeat(Var* count, const Vars& like, const Vars& first,
              const std::function<Vars(Var*, const Vars&)>& body) {
    Block& block = NewBlock(Joined({like, {count}}), [&](const Vars& params) {
      Var* const left = Apply(ops::kSubtract, params.back(), Integer(1));
      const Vars next = body(left, Part(params, 0, std::ssize(like)));
      return Joined({next, {left, Apply(ops::kLess, Integer(0), left)}});
    });
    Var* const any = Apply(ops::kLess, Integer(0), count);
    return Part(While(Joined({{any}, first, {count}}), block), 0, std::ssize(like));
  }

  Program& program_;
  const Op& gradient_;
  const Op& forward_;
  // The inputs of the two loops, without the first.
  Vars gradient_inputs_;
  Vars forward_inputs_;
  Var* control_;  // The forward loop's first input: its number of steps, or its predicate.
  Renames names_;
};

}  // namespace

const Op* ForwardLoopOf(const Op& op) {
  const Block* step = op.body != nullptr ? op.body->forward : nullptr;
  if (step == nullptr && op.def != ops::kWhileGrad) return nullptr;
  for (const auto& other : (step != nullptr ? step->parent : op.inputs.front()->block)->ops) {
    const bool is_forward =
        step != nullptr ? other->body == step
                        : other->def == ops::kWhile && other->outputs.back() == op.inputs[0];
    if (is_forward) return other.get();
  }
  throw Blame({ErrorKind::kValue, "its forward loop is missing"}, op);
}

std::vector<Var*> AsOrdinaryLoops(const VersionedOp& gradient, const VersionedOp& forward) {
  LoopWriter writer(gradient, forward);
  return gradient.op->body != nullptr ? writer.ForStaticRnn() : writer.ForWhile();
}

}  // namespace oarlock
