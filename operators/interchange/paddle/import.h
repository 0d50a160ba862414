// Reads an inference model of Paddle's, and translates it into our ops.
#pragma once

#include "framework/model.h"
#include "operators/interchange/outline.h"
#include "operators/interchange/paddle/weights.h"

namespace oarlock::paddle {

Model Import(const InputFile& program, bool is_json, WeightsSource weights, Outline* outline);

}  // namespace oarlock::paddle
