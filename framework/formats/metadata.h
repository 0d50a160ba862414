// What a model says about itself. None of it affects a run.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace oarlock {

// The names are those of ONNX Runtime's ModelMetadata. What a model does not state is empty or 0.
// The texts are bytes from a file, and need not be UTF-8.
struct ModelMetadata {
  std::string producer_name;
  std::string producer_version;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> custom_metadata_map;

  bool operator==(const ModelMetadata&) const = default;
};

struct MetadataText {
  const char* name;
  std::string ModelMetadata::* member;
};

// The fields that are single texts, under the names that they have in files, in Python and in C.
inline constexpr std::array kMetadataTexts = {
    MetadataText{"producer_name", &ModelMetadata::producer_name},
    MetadataText{"producer_version", &ModelMetadata::producer_version},
    MetadataText{"graph_name", &ModelMetadata::graph_name},
    MetadataText{"graph_description", &ModelMetadata::graph_description},
    MetadataText{"domain", &ModelMetadata::domain},
    MetadataText{"description", &ModelMetadata::description},
};

// Returns a JSON object with a key for each field. Bytes that are not UTF-8 become U+FFFD.
std::string SerializeMetadata(const ModelMetadata& metadata);
// A key that is absent leaves its field empty, and an unknown key is ignored.
ModelMetadata ParseMetadata(std::string_view json);

}  // namespace oarlock
