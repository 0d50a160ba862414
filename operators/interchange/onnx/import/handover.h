// Reads what is needed to hand an ONNX file to another runtime. Its ops may be any at all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/formats/metadata.h"
#include "framework/platform/file.h"
#include "framework/shape.h"

namespace oarlock::onnx {

struct Handover {
  // An input or an output, as the file declares it.
  struct Port {
    std::string name;
    std::string value;  // The name to ask the runtime for.
    std::string type;   // As in "string[batch]".
    int element_type;   // 0 if it is no tensor.
    std::optional<Shape> shape;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ModelMetadata metadata;
  // scikit-learn's classifiers end in a ZipMap, which turns a table of probabilities into a list of
  // maps. Such a port stands for the table instead. Appended to the file's contents, these bytes
  // make the tables outputs of the graph.
  std::string appendix;
};

// Fails if any tensor has external data outside the model's folder, since the runtime would open
// it.
Handover PrepareHandover(const InputFile& file);

}  // namespace oarlock::onnx
