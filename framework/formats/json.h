// Reading JSON that anyone may have written.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "framework/shape.h"

namespace oarlock {

// Whether its arrays and objects nest no deeper than this. It allocates nothing.
bool NestsWithin(std::string_view json, int deepest);

// These fail for a fraction, which the library would convert whatever its size.
int64_t JsonInteger(const nlohmann::json& number);
Ints JsonIntegers(const nlohmann::json& list);

}  // namespace oarlock
