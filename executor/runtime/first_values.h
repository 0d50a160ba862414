// A startup program gives persistables their first values. A value that the user has set since the
// variable was declared, such as a pretrained weight, survives the first run of that program in a
// scope. A later run starts the variable afresh.
//
// The caller holds a claim on the program's variables.
#pragma once

#include <memory>

#include "executor/planning/plan.h"
#include "framework/scope.h"

namespace oarlock {

// Returns the startup program without the ops that would overwrite values the user has set, or null
// if there are no such values.
std::shared_ptr<const PrunedProgram> SkipUserSetValues(const PrunedProgram& startup, Scope& scope);

// Records that the variables have had their first values. Call it after a run has succeeded.
// SkipUserSetValues has reserved the memory for this.
void NoteStarted(const PrunedProgram& startup, Scope& scope);

}  // namespace oarlock
