// Ops that leave the program: printing, and calling a function of the process that built it. They
// are never pruned, and in a run each happens once, in the order written.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// Where the op "print" writes. By default that is the standard output. Any thread may call `sink`.
// Set it before any program runs.
void SetPrintSink(std::function<void(const std::string&)> sink);

// Any thread may call a host function, and an exception that it throws ends the run. An empty
// Tensor among its results stands for zeros.
using HostFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

struct HostGradient {
  // Takes the arguments, the outputs and the outputs' gradients, and gives a gradient for each
  // argument. Without it, no gradient passes.
  HostFunction function = {};
  // The values that are not passed to `function`, as positions in the list of the arguments
  // followed by the outputs.
  Ints skipped = {};
};

// Appends a `py_func` op that writes `outputs`, whose unknown sizes the function decides. The
// functions are kept until the process ends. A program holds only their numbers, so another process
// can load it but cannot run that op.
void CallHost(Program& program, HostFunction function, const Values& arguments,
              const Values& outputs, HostGradient gradient = {});

}  // namespace oarlock
