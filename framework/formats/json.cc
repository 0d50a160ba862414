#include "framework/formats/json.h"

#include "framework/error.h"

namespace oarlock {

bool NestsWithin(std::string_view json, int deepest) {
  int64_t depth = 0;
  bool in_text = false;
  for (size_t i = 0; i < json.size() && depth <= deepest; ++i) {
    const char c = json[i];
    if (c == '"') in_text = !in_text;
    if (in_text && c == '\\') ++i;
    if (!in_text && (c == '[' || c == '{')) ++depth;
    if (!in_text && (c == ']' || c == '}')) --depth;
  }
  return depth <= deepest;
}

int64_t JsonInteger(const nlohmann::json& number) {
  Require(number.is_number_integer(), "it is damaged: a whole number is missing");
  return number.get<int64_t>();
}

Ints JsonIntegers(const nlohmann::json& list) {
  Ints numbers;
  for (const nlohmann::json& number : list.get_ref<const nlohmann::json::array_t&>())
    numbers.push_back(JsonInteger(number));
  return numbers;
}

}  // namespace oarlock
