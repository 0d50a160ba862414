// The `custom_gradient` op returns values unchanged, but gives them a user-defined gradient. It
// takes those values, followed by the inputs that their gradient flows to. Its block is the
// gradient rule, which maps a gradient for each value to a gradient for each input.
//
// The forward pass ignores the block, and backward inlines its ops. So the ops of both passes are
// fused like any others.
#include <utility>

#include "framework/passes/replay.h"
#include "operators/control_flow/blocks.h"
#include "operators/control_flow/flow.h"
#include "operators/control_flow/linear_rules.h"

namespace oarlock {
namespace {

std::vector<ValueInfo> CustomTypes(const Op& op) {
  const Block& rule = *op.blocks.front();
  const size_t values = rule.params.size();
  Require(op.blocks.size() == 1 && std::cmp_equal(op.attrs.Int("values"), values) &&
              op.inputs.size() == values + rule.results.size(),
          "the inputs do not match the rule");
  for (size_t i = 0; i < rule.results.size(); ++i) {
    const Var& input = *op.inputs[values + i];
    Require(Compatible(input, *rule.results[i]), "the gradient given for '", input.name, "' is ",
            TensorType(*rule.results[i]));
  }
  std::vector<ValueInfo> types;
  for (size_t i = 0; i < values; ++i) types.push_back({TensorType(*op.inputs[i])});
  return types;
}

Values SameValues(Inputs in, const Attrs& attrs) {
  return {in.begin(), in.begin() + attrs.Int("values")};
}

Values ApplyRule(const Forward& op, Inputs dy) {
  const Block& rule = *op.op().blocks.front();
  Transposing::RequireLinear(rule);
  Renames names = ValuesRead(op);
  for (size_t i = 0; i < dy.size(); ++i)
    names[rule.params[i]] = &VarOf(dy[i] ? dy[i] : ZerosLike(op.outputs()[i]));
  Values gradients(dy.size());
  for (const Value dx : ValuesOf(InlineBlock(rule, std::move(names)))) {
    // The reshape checks the gradient's size, in case that is unknown until the run.
    gradients.push_back(Call("reshape", {dx, ShapeOf(op.inputs()[gradients.size()])}));
  }
  return gradients;
}

const Registered kCustomGradient = Composite("custom_gradient", SameValues)
                                       .Arity(1, kAnyNumber)
                                       .Attr("values", 1)
                                       .Blocks(CustomTypes)
                                       .Gradients(ApplyRule);

}  // namespace

Values CustomGradient(const Values& outputs, const Values& inputs,
                      const std::function<Values(const Values&)>& rule) {
  Require(!outputs.empty(), "custom_gradient: there is no output");
  Program& program = ProgramOf(outputs.front());
  Values operands = outputs;
  Block& block = BuildBranch(program, [&] {
    Block& own = *program.cursor().block;
    for (const Value output : outputs)
      own.params.push_back(&program.AddTemporary(own, "dy", {TensorType(output.info())}));
    const Values gradients = rule(ValuesOf(own.params));
    Require(gradients.size() == inputs.size(), "custom_gradient: there are ", inputs.size(),
            " inputs, but the rule returns ", gradients.size(), " gradients");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!gradients[i]) continue;
      operands.push_back(inputs[i]);
      own.results.push_back(&VarOf(gradients[i]));
    }
  });
  return ValuesOf(program
                      .Append(FindOp("custom_gradient"), VarsOf(operands),
                              {{"values", std::ssize(outputs)}}, {}, nullptr, {&block})
                      .outputs);
}

}  // namespace oarlock
