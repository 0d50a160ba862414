// The Builder that simplifies each primitive as it is written: it applies the rules of rules.cc,
// folds constants, and reuses equal nodes. What a rule writes comes through here too.
#pragma once

#include <unordered_map>
#include <vector>

#include "executor/compiler/simplify/rules.h"

namespace oarlock {

class Simplifier : public GraphBuilder {
 public:
  enum class Level : uint8_t {
    kNone,   // It writes each primitive as it comes.
    kExact,  // It leaves out the rules that change rounding.
    kAll,
  };

  Simplifier(Graph& graph, Level level) : GraphBuilder(graph), level_(level) {}

  // Writes the region again, node by node.
  void Rewrite(Region& target);

 protected:
  Values AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs,
                      std::vector<ValueInfo> outputs) override;

 private:
  using RuleList = SmallVector<const Rule*, 8>;

  Value Improve(const OpDef& def, Inputs inputs, const Attrs& attrs, const ValueInfo& output);
  const RuleList& RulesFor(const OpDef& def);

  Level level_;
  std::unordered_map<const OpDef*, RuleList> rules_;
};

}  // namespace oarlock
