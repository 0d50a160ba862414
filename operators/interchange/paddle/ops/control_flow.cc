// Branches and loops. In JSON their blocks have params and results. In a ProgramDesc they overwrite
// the variables around them.
#include <random>
#include <set>

#include "operators/control_flow/flow.h"
#include "operators/interchange/paddle/arguments.h"

namespace oarlock::paddle {
namespace {

Values ReadAll(const Translator& translator, const Names& names) {
  Values values;
  for (const std::string& name : names) values.push_back(translator.Read(name));
  return values;
}

// Translates the block with `params` bound to `values`, and returns its `results`.
Values RunBlock(Translator inner, const SourceBlock& block, const Names& params,
                const Values& values, const Names& results) {
  Require(params.size() == values.size(), "its block does not match its inputs");
  for (size_t i = 0; i < params.size(); ++i) inner.Bind(params[i], {values[i]});
  inner.Translate(block);
  return ReadAll(inner, results);
}

// A single number may have the shape [] in one place and [1] in another.
Values WithRanksOf(Values values, const Values& others) {
  Require(values.size() == others.size(), "its blocks do not give the same number of values");
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].rank() + others[i].rank() == 1)
      values[i] = Reshape(values[i], Sizes(others[i].rank(), 1));
  }
  return values;
}

void FindWrites(const SourceBlock& block, std::set<std::string>& names) {
  for (const SourceOp& op : block.ops) {
    for (const auto& [slot, outputs] : op.outputs) names.insert(outputs.begin(), outputs.end());
    for (const SourceBlock& inner : op.blocks) FindWrites(inner, names);
  }
}

std::set<std::string> WritesOf(const SourceBlock& block) {
  std::set<std::string> names;
  FindWrites(block, names);
  return names;
}

void BindAll(Translator& translator, const Names& names, const Values& values) {
  for (size_t i = 0; i < names.size(); ++i) translator.Bind(names[i], {values[i]});
}

// Zeros that stand for a value which no run reads.
Value Placeholder(Program& program, TensorType type) {
  std::ranges::replace(type.shape, kUnknownSize, 1);
  return BroadcastTo(program.Constant(Tensor::Scalar(type.dtype, 0.0)), SizesOf(type.shape));
}

// The first state is the condition.
Values Repeat(const Values& first, const std::function<Values(const Values&)>& iterate) {
  return While([](const Values& states) { return states[0]; },
               [&](const Values& states) { return WithRanksOf(iterate(states), states); }, first);
}

const Translated kWhile("while", "Condition X...", "Out...", [](Arguments& op) {
  const SourceBlock& body = op.block(0);
  Values first = {op.Input("Condition")};
  if (op.is_json()) {
    for (const Value state : op.List("X")) first.push_back(state);
    const Values last = Repeat(first, [&](const Values& states) {
      return RunBlock(op.translator, body, body.params, {states.begin() + 1, states.end()},
                      body.results);
    });
    op.Set("Out", {last.begin() + 1, last.end()});
    return Value();
  }
  Names names = {op.InputName("Condition")};
  for (const std::string& name : WritesOf(body)) {
    if (op.translator.IsBound(name) && name != names.front()) names.push_back(name);
  }
  const auto iterate = [&](const Values& states) {
    return RunBlock(op.translator, body, names, states, names);
  };
  // A variable that the loop defines starts as a placeholder of any type. Translating the body
  // once, into a block that nothing runs, tells the real type.
  first = ReadAll(op.translator, names);
  Values next;
  BuildBranch(op.program(), [&] { next = WithRanksOf(iterate(first), first); });
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].dtype() != next[i].dtype() || first[i].rank() != next[i].rank())
      first[i] = Placeholder(op.program(), next[i].info());
  }
  BindAll(op.translator, names, Repeat(first, iterate));
  return Value();
});

const Translated kIf("if", "Condition", "Out...", [](Arguments& op) {
  const auto branch = [&](size_t index) {
    return RunBlock(op.translator, op.block(index), {}, {}, op.block(index).results);
  };
  Values taken;
  op.Set("Out", Cond(
                    op.Input("Condition"), [&] { return taken = branch(0); },
                    [&] { return WithRanksOf(branch(1), taken); }));
  return Value();
});

// One branch of an if. Where it is not taken, each variable that it defines is a placeholder, which
// the following select_input does not choose.
const Translated kConditionalBlock("conditional_block conditional_block_infer", "", "Out",
                                   [](Arguments& op) {
                                     const std::set<std::string> written = WritesOf(op.block(0));
                                     Names names = op.OutputNames("Out");
                                     Translator inner = op.translator;
                                     Values taken;
                                     const auto run = [&] {
                                       inner.Translate(op.block(0));
                                       std::erase_if(names, [&](const std::string& name) {
                                         return !written.contains(name) || !inner.IsBound(name);
                                       });
                                       return taken = ReadAll(inner, names);
                                     };
                                     const auto skip = [&] {
                                       Values values;
                                       for (size_t i = 0; i < names.size(); ++i) {
                                         values.push_back(
                                             op.translator.IsBound(names[i])
                                                 ? op.translator.Read(names[i])
                                                 : Placeholder(op.program(), taken[i].info()));
                                       }
                                       return WithRanksOf(values, taken);
                                     };
                                     const Values results = Cond(op.Input("Cond"), run, skip);
                                     BindAll(op.translator, names, results);
                                     return Value();
                                   });

const Translated kSelectInput("select_input", "Mask X...", "Out", [](Arguments& op) {
  const Values choices = op.List("X");
  std::vector<Branch> branches;
  for (const Value choice : choices)
    branches.emplace_back([&, choice] { return WithRanksOf({choice}, {choices.front()}); });
  return Switch(op.Input("Mask"), branches).front();
});

const Translated kAssignOut("assign_out", "X Target", "Out",
                            [](Arguments& op) { return op.Input(); });

const Translated kPrint("print", "In", "Out", [](Arguments& op) {
  return Call("print", {op.Input("In")},
              {{"message", op.Text("message")},
               {"summarize", op.Int("summarize", 20)},
               {"first_n", op.Int("first_n", -1)},
               {"counter", op.Int("first_n", -1) > 0 ? int64_t{std::random_device()()} : 0}});
});

// It has no outputs, so no result needs it.
const Translated kAssert("assert", "", "", [](Arguments&) { return Value(); });

}  // namespace
}  // namespace oarlock::paddle
