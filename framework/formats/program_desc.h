// A program as the bytes of a protobuf ProgramDesc.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "framework/program.h"

namespace oarlock {

// The format version of serialized programs and of the files that hold them.
inline constexpr int kFormatVersion = 1;

std::string SerializeProgram(const Program& program);

// Checks every op as if it were being built, so that the result is as sound as a built program.
std::unique_ptr<Program> ParseProgram(std::string_view bytes);

}  // namespace oarlock
