// Paddle 3's JSON. "#" tags a kind, "%" is a value's number, "TT" a type and "D" a payload. An op
// has its inputs in "I", its outputs in "O" and its attributes in "A".
#include <algorithm>
#include <limits>

#include "framework/error.h"
#include "framework/formats/json.h"
#include "operators/interchange/paddle/program.h"

namespace oarlock::paddle {
namespace {

using Json = nlohmann::json;

// Returns the tag without the number of its dialect.
std::string TagOf(const Json& object) {
  const auto& tag = object.at("#").get_ref<const std::string&>();
  return tag.substr(tag.find('.') + 1);
}

std::string ValueName(const Json& number) {
  return number == 0 ? "" : Str('%', JsonInteger(number));
}

void AddPayload(const Json& payload, Attribute& attribute, int depth) {
  Require(depth <= kDeepestNesting, "it is damaged: an attribute nests too deeply");
  if (payload.is_array()) {
    for (const Json& element : payload) AddPayload(element, attribute, depth + 1);
  } else if (payload.contains("D")) {
    AddPayload(payload.at("D"), attribute, depth + 1);
  } else if (payload.contains("VD")) {  // Not finite.
    attribute.Add(std::strtod(payload.at("VD").get_ref<const std::string&>().c_str(), nullptr));
  } else if (payload.is_string()) {
    attribute.text = payload.get<std::string>();
  } else if (payload.is_boolean()) {
    attribute.Add(int64_t{payload.get<bool>()});
  } else if (payload.is_number_integer()) {
    attribute.Add(payload.get<int64_t>());
  } else if (payload.is_number()) {
    attribute.Add(payload.get<double>());
  }
}

class JsonReader {
 public:
  SourceProgram Run(const Json& file) {
    Require(file.at("base_code").at("magic") == "pir", "it is no program of Paddle's");
    program_.positional = true;
    program_.root = ReadRegion(file.at("program").at("regions").at(0), 0);
    for (const auto& [column, port] : fetches_) program_.fetches.push_back(port);
    for (const auto& [name, variable] : weights_) program_.weights.push_back({name, variable});
    return std::move(program_);
  }

 private:
  std::string Declare(const Json& number, const Json& type) {
    std::string name = ValueName(number);
    if (TagOf(type) != "t_dtensor") return name;
    const Json& parts = type.at("D");
    const std::string dtype = TagOf(parts.at(0));
    program_.declarations[name] = {dtype.starts_with("t_") ? DTypeNumber(dtype.substr(2)) : -1,
                                   JsonIntegers(parts.at(1)), !parts.at(3).empty()};
    return name;
  }

  SourceBlock ReadRegion(const Json& region, int depth) {
    Require(depth <= kDeepestNesting, "its blocks nest deeper than ", kDeepestNesting);
    const Json& desc = region.at("blocks").at(0);
    SourceBlock block;
    for (const Json& param : desc.at("args"))
      block.params.push_back(Declare(param.at("#"), param.at("TT")));
    for (const Json& op : desc.at("ops")) {
      if (TagOf(op) == "p") {
        const auto name = op.at("A").at(3).get<std::string>();
        const std::string variable = Declare(op.at("O").at("%"), op.at("O").at("TT"));
        // A recurrent layer's random state may have no record.
        if (op.contains("OA") ? op.at("OA").at(0) != 0 : !name.ends_with("_non_persistable"))
          AddWeight(name, variable);
      } else {
        Add(ReadOp(op, depth), op, block);
      }
    }
    return block;
  }

  // One weight may be declared several times, and has one record.
  void AddWeight(const std::string& name, const std::string& variable) {
    if (const auto [first, added] = weights_.emplace(name, variable); !added)
      aliases_[variable] = first->second;
  }

  static bool IsPersistable(const Json& desc) {
    Attribute flags;
    for (const char* key : {"A", "OA"}) {
      if (!desc.contains(key)) continue;
      for (const Json& entry : desc.at(key)) {
        if (entry.at("N") == "persistable") AddPayload(entry.at("AT"), flags, 0);
      }
    }
    return std::ranges::count(flags.integers, 1) > 0;
  }

  void Add(SourceOp op, const Json& desc, SourceBlock& block) {
    const Names& inputs = op.inputs[""];
    const Names& outputs = op.outputs[""];
    const std::string& name = op.attributes["name"].text;
    if (op.type == "data" || op.type == "feed") {
      Require(outputs.size() == 1, "it is damaged: an input is incomplete");
      IsPersistable(desc) ? AddWeight(name, outputs[0])
                          : program_.feeds.push_back({name, outputs[0]});
    } else if (op.type == "fetch") {
      const Ints& column = op.attributes["col"].integers;
      Require(inputs.size() == 1 && column.size() == 1, "it is damaged: an output is incomplete");
      fetches_.emplace(column[0], Port{name, inputs[0]});
    } else if (op.type == "yield") {
      block.results = inputs;
    } else if (op.type != "shadow_output") {
      block.ops.push_back(std::move(op));
    }
  }

  SourceOp ReadOp(const Json& desc, int depth) {
    SourceOp op{TagOf(desc)};
    if (desc.at("#").get_ref<const std::string&>().starts_with("0.") &&
        (op.type == "split" || op.type == "slice"))
      op.type = "list_" + op.type;
    // A final underscore marks the variant of an op that works in place.
    const bool in_place = op.type.ends_with('_');
    if (in_place) op.type.pop_back();
    Names& inputs = op.inputs[""];
    for (const Json& input : desc.at("I")) {
      const std::string name = ValueName(input.at("%"));
      inputs.push_back(aliases_.contains(name) ? aliases_[name] : name);
    }
    // These ops overwrite only their running statistics or their random state.
    const bool keeps_input =
        op.type == "batch_norm" || op.type == "sync_batch_norm" || op.type == "rnn";
    if (in_place && !inputs.empty() && !keeps_input)
      op.overwritten = op.type == "assign_out" ? inputs.back() : inputs.front();
    Names& outputs = op.outputs[""];
    for (const Json& output : desc.at("O"))
      outputs.push_back(Declare(output.at("%"), output.at("TT")));
    for (const Json& entry : desc.at("A"))
      AddPayload(entry.at("AT"), op.attributes[entry.at("N").get<std::string>()], 0);
    if (!desc.contains("regions")) return op;
    for (const Json& region : desc.at("regions"))
      op.blocks.push_back(region.at("blocks").empty() ? SourceBlock()
                                                      : ReadRegion(region, depth + 1));
    return op;
  }

  SourceProgram program_;
  std::multimap<int64_t, Port> fetches_;
  std::map<std::string, std::string> weights_;
  std::map<std::string, std::string> aliases_;
};

}  // namespace

SourceProgram ReadJsonProgram(std::string_view text) {
  constexpr int kDeepestJson = 256;
  Require(NestsWithin(text, kDeepestJson), "its JSON nests deeper than ", kDeepestJson);
  try {
    return JsonReader().Run(Json::parse(text));
  } catch (const Json::parse_error& error) {
    Require(error.byte < text.size(), "it was cut short, as by a download that stopped");
    Fail(ErrorKind::kValue, "it is damaged near byte ", error.byte);
  } catch (const Json::exception& error) {
    Fail(ErrorKind::kValue, "it is not laid out as a program of Paddle's: ", error.what());
  }
}

}  // namespace oarlock::paddle
