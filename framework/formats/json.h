// Helpers for reading untrusted JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "framework/shape.h"

namespace oarlock {

// Whether arrays and objects nest at most `deepest` levels deep. It allocates nothing.
bool NestsWithin(std::string_view json, int deepest);

// These reject floating-point numbers, which the JSON library would convert to integers without
// checking their range.
int64_t JsonInteger(const nlohmann::json& number);
Ints JsonIntegers(const nlohmann::json& list);

}  // namespace oarlock
