// What the importers share.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/model.h"
#include "framework/passes/def_use.h"

namespace oarlock {

// A loop's body is translated more than once, so the blocks of nested loops multiply. The limit
// counts every translation.
inline constexpr size_t kMostImportedBlocks = 10'000;

inline void RequireBlockLimit(const Program& program) {
  Require(program.blocks().size() <= kMostImportedBlocks, "it unfolds to more than ",
          kMostImportedBlocks, " branches and loops");
}

// Runs `work`, and reports its failure as that of the file.
template <class Work>
auto Loading(const InputFile& file, const Work& work) {
  try {
    return work();
  } catch (const Error& reason) {
    Fail(reason.kind(), "cannot load ", file.name(), ": ", reason.what());
  }
}

// The 16-bit weight that `var` is a cast of, or else `var` itself.
Var& StoredVar(Var& var, DefUse& def_use);

// Makes a model of a translated program, which writes each variable once. Its fetches get their
// names, its layers are recomposed, and what the fetches do not need is dropped. Weights that an
// optimizer could train become parameters, which are frozen until the user marks them trainable.
Model FinishImport(Program& program, const std::vector<std::string>& feeds,
                   const std::vector<std::pair<std::string, Value>>& fetches,
                   std::map<std::string, Tensor> weights);

}  // namespace oarlock
