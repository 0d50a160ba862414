// Builds data-dependent branches and loops. Only the branch that is taken runs.
//
//   Value y = Cond(Sum(x) > 0, [&] { return Values{Log(x)}; }, [&] { return Values{-x}; })[0];
//   Value s = While([](const Values& v) { return Sum(v[0]) < 100; },
//                   [](const Values& v) { return Values{v[0] * 2}; }, {x})[0];
//
// The functions are called while the program is built. Their ops may read and overwrite outer
// variables. If one throws, the program gains no branch or loop.
#pragma once

#include <functional>
#include <vector>

#include "framework/program.h"
#include "operators/ops.h"

namespace oarlock {

using Branch = std::function<Values()>;

// The results of the branches must agree in number, type and rank.
Values Cond(In predicate, const Branch& if_true, const Branch& if_false);
// An index that is out of range takes the last branch.
Values Switch(In index, const std::vector<Branch>& branches);

// Cond and Switch in two phases, for a caller that must build all branches before it can name their
// results. `selector` is a predicate or an index.
Block& BuildBranch(Program& program, const std::function<void()>& build);
Values Choose(Value selector, const std::vector<Block*>& blocks,
              const std::vector<Values>& results);

// Replaces the states with body(states) while condition(states) holds. States keep their types and
// ranks. If `body` changes a size, it is called again, with that size unknown.
Values While(const std::function<Value(const Values&)>& condition,
             const std::function<Values(const Values&)>& body, const Values& first);

// Returns `outputs` unchanged, but their gradient flows to `inputs` through `rule` and by no other
// path. The rule is called once, during this call. It maps a gradient for each output to a gradient
// for each input, or to an empty Value for an input that has none.
Values CustomGradient(const Values& outputs, const Values& inputs,
                      const std::function<Values(const Values&)>& rule);

}  // namespace oarlock
