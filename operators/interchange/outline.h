// A summary of a model's file, with the op names of its own format. It is available even for a
// model that does not load.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace oarlock {

struct Outline {
  struct Port {
    std::string name;
    std::string type;   // As in "float32[batch, 3, ?]".
    std::string value;  // The name by which the nodes refer to it.
  };
  struct Node {
    std::string type;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    bool supported = true;
    bool nested = false;  // It is in a branch, a loop or a function.
  };

  std::string format;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
};

}  // namespace oarlock
