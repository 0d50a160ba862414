// What a predictor tells about its model.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/formats/metadata.h"
#include "framework/model.h"
#include "framework/shape.h"

namespace oarlock::inference {

struct Signature {
  struct Port {
    std::string name;
    TensorType type;
    bool has_any_rank = false;  // The shape is then [-1].
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // For each output of the model that no handle can hold, a sentence that says so.
  std::map<std::string, std::string, std::less<>> omitted_outputs;
  ModelMetadata metadata;
};

inline Signature SignatureOf(const Model& model) {
  Signature signature;
  for (const std::string& name : model.feeds)
    signature.inputs.push_back({name, model.program->GetVar(name)});
  for (const std::string& name : model.fetches)
    signature.outputs.push_back({name, model.program->GetVar(name)});
  signature.metadata = model.metadata;
  return signature;
}

}  // namespace oarlock::inference
