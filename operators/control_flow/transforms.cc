#include "operators/control_flow/transforms.h"

#include <utility>

#include "framework/passes/backward.h"
#include "framework/program/handles.h"
#include "operators/control_flow/linear_rules.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

void CheckAlike(const char* what, const Values& given, const Values& like) {
  Require(given.size() == like.size(), "there are ", given.size(), ' ', what, "s for ", like.size(),
          " values");
  for (size_t i = 0; i < like.size(); ++i) {
    if (!given[i] || !IsFloat(like[i].dtype()) || Compatible(given[i].info(), like[i].info()))
      continue;
    Fail(given[i].dtype() == like[i].dtype() ? ErrorKind::kValue : ErrorKind::kType, "the ", what,
         " of a value that is ", TensorType(like[i].info()), " cannot be ",
         TensorType(given[i].info()));
  }
}

// As Gradients, but it skips the outputs that are empty, have no seed or are not floats.
Values SeededGradients(const Values& outputs, const Values& inputs, const Values& seeds) {
  Values targets;
  Values weights;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] || !seeds[i] || !IsFloat(outputs[i].dtype())) continue;
    targets.push_back(outputs[i]);
    weights.push_back(seeds[i]);
  }
  return targets.empty() ? Values(inputs.size()) : Gradients(targets, inputs, weights);
}

Values OrZeros(Values values, const Values& like) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] ? values[i] : ZerosLike(like[i]);
  return values;
}

// The inputs' gradients as a linear function of the seeds. Its own gradient is the forward mode.
struct Transposed {
  Transposed(const Values& outputs, const Values& inputs) {
    // Their values are never used. They are ones, since a guarded gradient treats 0 apart.
    for (const Value output : outputs) seeds.push_back(Call("ones_like", {output}));
    const Transposing transposing;
    gradients = SeededGradients(outputs, inputs, seeds);
  }

  Values seeds;
  Values gradients;
};

// Calls `function` on each unit tensor of the shape of `like`, and stacks its results.
Values ForEachUnit(Value like, const Function& function) {
  if (like.shape().IsKnown() && like.shape().Count() == 1) {
    Values results = function({Call("ones_like", {like})});
    for (Value& result : results) result = Unsqueeze(result, {0});
    return results;
  }
  const Value positions = Iota(like, SizeOf(Flattened(like), 0));
  const Value grid = Reshape(positions, SizesOf(like));
  return Vmap([&](const Values& position) {
    return function({Cast(Equal(grid, position[0]), like.dtype())});
  })({positions});
}

Function JacobianOf(Function function, Mode mode) {
  return [function = std::move(function), mode](const Values& arguments) {
    const Values inputs = Watched(arguments);
    return Jacobians(function(inputs), inputs, mode);
  };
}

}  // namespace

Values Watched(const Values& arguments) {
  Values copies;
  for (const Value argument : arguments) {
    RequireType(IsFloat(argument.dtype()), "there is no derivative with respect to ",
                TensorType(argument.info()), ", which is not floating point");
    copies.push_back(Call(ops::kAssign, {argument}));
  }
  return copies;
}

Values PullBack(const Values& outputs, const Values& inputs, const Values& cotangents) {
  CheckAlike("cotangent", cotangents, outputs);
  return OrZeros(SeededGradients(outputs, inputs, cotangents), inputs);
}

Values PushForward(const Values& outputs, const Values& inputs, const Values& tangents) {
  CheckAlike("tangent", tangents, inputs);
  const Transposed linear(outputs, inputs);
  return OrZeros(SeededGradients(linear.gradients, linear.seeds, tangents), outputs);
}

Values Jacobians(const Values& outputs, const Values& inputs, Mode mode) {
  for (const Value output : outputs) {
    RequireType(IsFloat(output.dtype()), "a result that is ", TensorType(output.info()),
                " has no Jacobian");
  }
  Values blocks(outputs.size() * inputs.size());
  const auto set = [&](size_t output, size_t input, Value block) {
    Sizes shape = SizesOf(outputs[output]);
    for (const Size& size : SizesOf(inputs[input])) shape.push_back(size);
    blocks[output * inputs.size() + input] = Reshape(block, shape);
  };
  if (blocks.empty()) return blocks;
  if (mode == Mode::kReverse) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Values rows = ForEachUnit(
          outputs[i], [&](const Values& unit) { return PullBack({outputs[i]}, inputs, unit); });
      for (size_t j = 0; j < inputs.size(); ++j) set(i, j, rows[j]);
    }
    return blocks;
  }
  const Transposed linear(outputs, inputs);
  for (size_t j = 0; j < inputs.size(); ++j) {
    const Values columns = ForEachUnit(inputs[j], [&](const Values& unit) {
      return OrZeros(SeededGradients({linear.gradients[j]}, linear.seeds, unit), outputs);
    });
    for (size_t i = 0; i < outputs.size(); ++i)
      set(i, j, WithAxisMoved(columns[i], 0, outputs[i].rank()));
  }
  return blocks;
}

Function Grad(Function function) {
  return [function = std::move(function)](const Values& arguments) {
    const Values inputs = Watched(arguments);
    const Values outputs = function(inputs);
    Require(outputs.size() == 1 && outputs[0].rank() == 0 && IsFloat(outputs[0].dtype()),
            "grad: the function must return one float that is 0-d");
    return OrZeros(Gradients(outputs, inputs), inputs);
  };
}

Function JacFwd(Function function) { return JacobianOf(std::move(function), Mode::kForward); }
Function JacRev(Function function) { return JacobianOf(std::move(function), Mode::kReverse); }
Function Hessian(Function function) { return JacRev(JacRev(std::move(function))); }

Function Vmap(Function function) {
  return [function = std::move(function)](const Values& arguments) {
    return Scan(function, {}, arguments);
  };
}

Derivative Jvp(const Function& function, const Values& arguments, const Values& tangents) {
  const Values inputs = Watched(arguments);
  const Values outputs = function(inputs);
  return {outputs, PushForward(outputs, inputs, tangents)};
}

Derivative Vjp(const Function& function, const Values& arguments, const Values& cotangents) {
  const Values inputs = Watched(arguments);
  const Values outputs = function(inputs);
  return {outputs, PullBack(outputs, inputs, cotangents)};
}

Values Scan(const Function& step, const Values& first, const Values& sequences, bool reverse) {
  Require(!sequences.empty(), "scan: it needs a sequence");
  StaticRnn rnn(ProgramOf(sequences.front()), {.reverse = reverse});
  Values arguments;
  rnn.Step([&] {
    for (const Value state : first) arguments.push_back(rnn.Memory(state));
    for (const Value sequence : sequences) arguments.push_back(rnn.StepInput(sequence));
    const Values results = step(arguments);
    Require(results.size() >= first.size(), "scan: the step must return each state");
    for (size_t i = 0; i < first.size(); ++i) rnn.UpdateMemory(arguments[i], results[i]);
    for (size_t i = first.size(); i < results.size(); ++i) rnn.StepOutput(results[i]);
  });
  Values results;
  for (size_t i = 0; i < first.size(); ++i) results.push_back(rnn.Final(arguments[i]));
  results.insert(results.end(), rnn.outputs().begin(), rnn.outputs().end());
  return results;
}

}  // namespace oarlock
