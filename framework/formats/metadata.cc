#include "framework/formats/metadata.h"

#include "framework/error.h"
#include "framework/formats/json.h"

namespace oarlock {

std::string SerializeMetadata(const ModelMetadata& metadata) {
  nlohmann::json object = {{"version", metadata.version},
                           {"custom_metadata_map", metadata.custom_metadata_map}};
  for (const auto& [name, member] : kMetadataTexts) object[name] = metadata.*member;
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

ModelMetadata ParseMetadata(std::string_view json) {
  constexpr const char* kDamaged = "its metadata is damaged";
  constexpr int kDeepest = 4;
  Require(NestsWithin(json, kDeepest), kDamaged);
  try {
    const auto object = nlohmann::json::parse(json);
    Require(object.is_object(), kDamaged);
    ModelMetadata metadata;
    for (const auto& [name, member] : kMetadataTexts) metadata.*member = object.value(name, "");
    if (object.contains("version")) metadata.version = JsonInteger(object.at("version"));
    if (object.contains("custom_metadata_map"))
      object.at("custom_metadata_map").get_to(metadata.custom_metadata_map);
    return metadata;
  } catch (const nlohmann::json::exception&) {
    Fail(ErrorKind::kValue, kDamaged);
  }
}

}  // namespace oarlock
