#include "tests/fuzz/mutate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <unordered_map>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace oarlock::fuzz {
namespace {

constexpr int kDeepestTree = 40;

bool OneIn(int count, Engine& random) { return random() % count == 0; }

template <class List>
auto& Pick(List& list, Engine& random) {
  return list[random() % list.size()];
}

int64_t OddInteger(int64_t old, Engine& random) {
  using Limits = std::numeric_limits<int64_t>;
  constexpr std::array kPowers = {24, 31, 32, 40, 44, 61, 62, 63};
  if (OneIn(4, random)) return old + (OneIn(2, random) ? 1 : -1);
  if (!OneIn(3, random)) return static_cast<int64_t>(random() % 10) - 3;
  if (OneIn(4, random)) return OneIn(2, random) ? Limits::min() : Limits::max();
  const auto large = static_cast<int64_t>((uint64_t{1} << Pick(kPowers, random)) - random() % 2);
  return OneIn(4, random) ? -large : large;
}

double OddNumber(Engine& random) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kNumbers = {
      0.0, 0.5, 1.0, 2.5, 1e-9, 1e-40, 1e9, 1e19, 1e300, Limits::infinity(), Limits::quiet_NaN()};
  return OneIn(4, random) ? -Pick(kNumbers, random) : Pick(kNumbers, random);
}

// Overwrites one element of an array.
template <class T>
void Overwrite(std::string& bytes, T element, Engine& random) {
  if (bytes.size() >= sizeof(T))
    std::memcpy(&bytes[random() % (bytes.size() / sizeof(T)) * sizeof(T)], &element, sizeof(T));
}

// A node of a tree. Those with the same `place` play the same part, such as the types of ops.
template <class Node>
struct Site {
  Node* node;
  Node* parent;
  uint64_t place;
};

uint64_t PlaceBelow(uint64_t place, uint64_t step) {
  return (place ^ step) * 0x9E3779B97F4A7C15 + 1;
}

// A sample of what other inputs have had in this place.
template <class Node>
const Node& FromOtherInputs(const std::vector<Site<Node>>& sites, uint64_t place, Engine& random) {
  constexpr size_t kKept = 512;
  static std::unordered_map<uint64_t, std::vector<Node>> samples;
  for (const Site<Node>& site : sites) {
    if (site.place != place) continue;
    std::vector<Node>& kept = samples[place];
    (kept.size() < kKept ? kept.emplace_back() : Pick(kept, random)) = *site.node;
  }
  return Pick(samples[place], random);
}

// The mutations that need no format. `Format` tells how to change one node, and its parent's list.
template <class Format, class Node>
void MutateTree(Node& root, Engine& random) {
  std::vector<Site<Node>> sites;
  Format::Collect(root, 0, 0, sites);
  if (sites.empty()) return;
  const auto [node, parent, place] = Pick(sites, random);
  switch (random() % 12) {
    case 0:
      return Format::Erase(*parent, node);
    case 1:
      return Format::Insert(*parent, node, Node(*node));
    case 2:
      return Format::Insert(*parent, node, Node(FromOtherInputs(sites, place, random)));
    case 3:
    case 4:
      *node = Node(FromOtherInputs(sites, place, random));
      return;
    case 5:
    case 6:  // Such as another variable's name.
      std::erase_if(sites, [&](const auto& site) { return !Format::Alike(*site.node, *node); });
      return Format::Take(*node, Node(*Pick(sites, random).node));
    case 7:
    case 8: {  // Such as a size or a type, wherever it is declared.
      if (!Format::IsLeaf(*node)) return;
      const Node old = *node;
      Format::Change(*node, random);
      for (const Site<Node>& site : sites) {
        if (Format::IsLeaf(*site.node) && *site.node == old) *site.node = *node;
      }
      return;
    }
    default:
      return Format::Change(*node, random);
  }
}

// Protobuf without a schema: whatever parses as a message is taken for one.
struct Field {
  enum Wire : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

  uint64_t tag = kSized;
  uint64_t number = 0;
  std::string bytes = {};
  std::vector<Field> fields = {};

  Wire wire() const { return static_cast<Wire>(tag % 8); }
  bool operator==(const Field&) const = default;
};

std::optional<uint64_t> ReadVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return number;
  }
  return {};
}

void WriteVarint(uint64_t number, std::string& out) {
  for (; number >= 128; number >>= 7) out += static_cast<char>(number | 128);
  out += static_cast<char>(number);
}

std::vector<Field> ParseFields(std::string_view bytes, int depth) {
  if (depth > kDeepestTree || std::ranges::all_of(bytes, [](char c) { return c >= '#'; }))
    return {};
  std::vector<Field> fields;
  while (!bytes.empty()) {
    Field& field = fields.emplace_back(Field{ReadVarint(bytes).value_or(0)});
    const bool counted = field.wire() == Field::kVarint || field.wire() == Field::kSized;
    const bool fixed = field.wire() == Field::kFixed32 || field.wire() == Field::kFixed64;
    const auto number = counted ? ReadVarint(bytes) : field.wire() == Field::kFixed32 ? 4 : 8;
    if (field.tag < 8 || field.tag >= 1024 || !(counted || fixed) || !number) return {};
    if (field.wire() == Field::kVarint) {
      field.number = *number;
      continue;
    }
    if (*number > bytes.size()) return {};
    if (counted) field.fields = ParseFields(bytes.substr(0, *number), depth + 1);
    if (field.fields.empty()) field.bytes = bytes.substr(0, *number);
    bytes.remove_prefix(*number);
  }
  return fields;
}

std::string WriteFields(const std::vector<Field>& fields) {
  std::string out;
  for (const Field& field : fields) {
    const std::string bytes = field.bytes + WriteFields(field.fields);
    WriteVarint(field.tag, out);
    if (field.wire() == Field::kVarint) WriteVarint(field.number, out);
    if (field.wire() == Field::kSized) WriteVarint(bytes.size(), out);
    out += bytes;
  }
  return out;
}

struct Protobuf {
  static void Collect(Field& parent, uint64_t place, int depth, std::vector<Site<Field>>& sites) {
    for (Field& field : parent.fields) {
      sites.push_back({&field, &parent, PlaceBelow(place, field.tag)});
      Collect(field, sites.back().place, depth + 1, sites);
    }
  }

  static bool IsLeaf(const Field& field) { return field.fields.empty(); }
  static bool Alike(const Field& a, const Field& b) {
    return IsLeaf(a) ? IsLeaf(b) && a.wire() == b.wire() : a.tag == b.tag;
  }
  static void Take(Field& field, Field other) {
    other.tag = field.tag;
    field = std::move(other);
  }
  static void Erase(Field& parent, const Field* field) {
    parent.fields.erase(parent.fields.begin() + (field - parent.fields.data()));
  }
  static void Insert(Field& parent, const Field* after, Field field) {
    parent.fields.insert(parent.fields.begin() + (after - parent.fields.data()) + 1,
                         std::move(field));
  }

  static void Change(Field& field, Engine& random) {
    if (!IsLeaf(field)) return std::swap(Pick(field.fields, random), Pick(field.fields, random));
    if (field.wire() == Field::kVarint) {
      field.number = OddInteger(static_cast<int64_t>(field.number), random);
    } else if (field.wire() == Field::kFixed64) {
      Overwrite(field.bytes, OddNumber(random), random);
    } else if (field.wire() == Field::kFixed32 || OneIn(4, random)) {
      Overwrite(field.bytes, static_cast<float>(OddNumber(random)), random);
    } else if (field.bytes.size() % 8 == 0 && !field.bytes.empty()) {
      Overwrite(field.bytes, OddInteger(1, random), random);
    } else {
      field.bytes = MutateBytes(field.bytes, random);
    }
  }
};

using Json = nlohmann::json;

struct JsonText {
  static void Collect(Json& parent, uint64_t place, int depth, std::vector<Site<Json>>& sites) {
    if (IsLeaf(parent) || depth > kDeepestTree) return;
    for (auto at = parent.begin(); at != parent.end(); ++at) {
      // Only by the last key, so that inner blocks share with outer ones.
      const uint64_t below =
          parent.is_object() ? std::hash<std::string>()(at.key()) % 1021 : PlaceBelow(place, 0);
      sites.push_back({&*at, &parent, below});
      Collect(*at, below, depth + 1, sites);
    }
  }

  static bool IsLeaf(const Json& value) { return value.is_primitive(); }
  static bool Alike(const Json& a, const Json& b) {
    return a.is_number() ? b.is_number() : a.type() == b.type();
  }
  static void Take(Json& value, Json other) { value = std::move(other); }
  static Json::iterator Find(Json& parent, const Json* value) {
    return std::find_if(parent.begin(), parent.end(), [&](Json& each) { return &each == value; });
  }
  static void Erase(Json& parent, const Json* value) { parent.erase(Find(parent, value)); }
  static void Insert(Json& parent, const Json* before, Json value) {
    if (parent.is_array()) parent.insert(Find(parent, before), std::move(value));
  }

  static void Change(Json& value, Engine& random) {
    if (value.is_array() && !value.empty()) {
      std::swap(Pick(value, random), Pick(value, random));
    } else if (value.is_string()) {
      value = MutateBytes(value.get<std::string>(), random);
    } else if (value.is_boolean()) {
      value = !value.get<bool>();
    } else if (OneIn(value.is_number_float() ? 2 : 10, random)) {
      value = OddNumber(random);
    } else if (value.is_number() || OneIn(4, random)) {
      value = OddInteger(value.is_number_integer() ? value.get<int64_t>() : 0, random);
    }
  }
};

}  // namespace

std::string MutateBytes(std::string bytes, Engine& random) {
  const size_t size = bytes.size();
  bytes.resize(size + (size > 0 && OneIn(2, random) ? 0 : 32));
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string MutateProtobuf(std::string bytes, Engine& random) {
  Field root{.fields = ParseFields(bytes, 0)};
  if (root.fields.empty() || OneIn(16, random)) return MutateBytes(std::move(bytes), random);
  MutateTree<Protobuf>(root, random);
  return WriteFields(root.fields);
}

std::string MutateJson(std::string text, Engine& random) {
  Json root = Json::parse(text, nullptr, false);
  if (root.is_discarded() || OneIn(16, random)) return MutateBytes(std::move(text), random);
  MutateTree<JsonText>(root, random);
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string MutateSafetensors(std::string bytes, Engine& random) {
  uint64_t size = 0;
  if (bytes.size() > sizeof(size)) std::memcpy(&size, bytes.data(), sizeof(size));
  if (size == 0 || size > bytes.size() - sizeof(size) || OneIn(8, random))
    return MutateBytes(std::move(bytes), random);
  std::string header = bytes.substr(sizeof(size), size);
  std::string data = bytes.substr(sizeof(size) + size);
  Json root = Json::parse(header, nullptr, false);
  const Json::json_pointer start("/@program/data_offsets/0");
  if (OneIn(4, random)) {
    Overwrite(data, OddInteger(1, random), random);
  } else if (OneIn(2, random) || !root.contains(start) || !root[start].is_number_unsigned() ||
             root[start] > data.size()) {
    header = MutateJson(header, random);
  } else {  // The program is the last tensor, unless the model has bytes or bools.
    const auto offset = root[start].get<size_t>();
    data = data.substr(0, offset) + MutateProtobuf(data.substr(offset), random);
    root["@program"]["shape"] = {data.size() - offset};
    root["@program"]["data_offsets"] = {offset, data.size()};
    header = root.dump();
  }
  size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
}

}  // namespace oarlock::fuzz
