// The start-up that every executable shares.
#pragma once

#include <functional>
#include <string>

namespace oarlock::bench {

// Reads the command line with gflags, sends glog to standard error, and calls `run`, whose result
// is the exit status. An argument that is not a flag, or an exception from `run`, is logged and
// gives status 1. `usage` is the first line of --help.
int RunMain(int argc, char** argv, const std::string& usage, const std::function<int()>& run);

}  // namespace oarlock::bench
