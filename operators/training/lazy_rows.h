// Which rows of which tables a lazy optimizer changes. That is part of what a program means, so it
// is read from the program, and no rewrite by the compiler can change it.
#pragma once

#include <unordered_set>

#include "framework/passes/def_use.h"
#include "framework/program.h"

namespace oarlock {

// The tables that have embedding lookups, all of which are marked "sparse".
std::unordered_set<const Var*> SparseTables(const Program& program);

// The ids whose rows make up a table's gradient, as a vector in which some may repeat and padding
// is -1. Returns no value if the gradient has any other source: a product, a regularizer, a loop or
// a branch, other ranks, or earlier runs.
Value IdsInGradient(Value gradient, DefUse& def_use);

}  // namespace oarlock
