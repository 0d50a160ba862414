// Mutations that keep a file well formed, so that most get past its parser. Each falls back on
// libFuzzer's own where the bytes are not of its format.
#pragma once

#include <random>
#include <string>

namespace oarlock::fuzz {

using Engine = std::mt19937_64;

std::string MutateBytes(std::string bytes, Engine& random);
std::string MutateProtobuf(std::string bytes, Engine& random);
std::string MutateJson(std::string text, Engine& random);
// Its header, or its data.
std::string MutateSafetensors(std::string bytes, Engine& random);

}  // namespace oarlock::fuzz
