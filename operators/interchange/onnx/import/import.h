// Reads an ONNX model, and translates it into our ops.
#pragma once

#include "framework/model.h"
#include "operators/interchange/outline.h"

namespace oarlock::onnx {

Model Import(const InputFile& file, Outline* outline);

}  // namespace oarlock::onnx
