// Walks a model's program, branches and loops included, and writes it with a Writer.
#pragma once

#include "framework/model.h"
#include "operators/interchange/onnx/export/writer.h"

namespace oarlock::onnx {

// The graph from the feeds to the fetches, which lives as long as `writer` and `model` do. An op
// that ONNX cannot express becomes a node without a type, so that all of them can be reported.
const Graph& Translate(const Model& model, Writer& writer);

}  // namespace oarlock::onnx
