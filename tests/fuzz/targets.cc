// libFuzzer's entry points, and a target for each reader: oarlock-fuzz --target=NAME CORPUS.
//
// An input may load and run, or end in an Error. Anything else is a finding.
#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <cinttypes>
#include <cstring>
#include <fstream>
#include <iostream>
#include <unordered_set>

#include "framework/formats/paddle_tensors.h"
#include "framework/formats/program_desc.h"
#include "operators/control_flow/host.h"
#include "operators/interchange/load.h"
#include "operators/interchange/onnx/import/handover.h"
#include "operators/interchange/paddle/program.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

namespace oarlock::fuzz {
namespace {

namespace fs = std::filesystem;

// Where the inputs become files.
struct Folder {
  Folder() { fs::create_directories(path); }
  ~Folder() { fs::remove_all(path); }

  fs::path path = fs::temp_directory_path() / Str("oarlock-fuzz-", getpid());
};

fs::path Put(const char* name, std::string_view bytes) {
  static const Folder folder;
  fs::remove(folder.path / name);  // Cutting a file short may wait for the disk.
  std::ofstream(folder.path / name, std::ios::binary) << bytes;
  return folder.path / name;
}

void Load(const fs::path& file, uint64_t salt) {
  Outline outline;
  Exercise(LoadAnyModel(file, {}, salt % 13 == 0 ? &outline : nullptr), salt);
}

void OurFile(std::string bytes, uint64_t salt) {
  constexpr std::string_view kKey = R"("checksum":")";
  constexpr size_t kDigits = 16;
  constexpr size_t kStart = 8;
  const size_t key = bytes.find(kKey, kStart);
  if (key != std::string::npos && key + kKey.size() + kDigits <= bytes.size()) {
    bytes.replace(key + kKey.size(), kDigits, kDigits, '0');
    std::array<char, kDigits + 1> digits;
    std::snprintf(digits.data(), digits.size(), "%016" PRIx64,
                  XXH3_64bits(bytes.data() + kStart, bytes.size() - kStart));
    bytes.replace(key + kKey.size(), kDigits, digits.data());
  }
  Load(Put("model.oarmodel", bytes), salt);
}

// It fetches all that no op reads.
void BareProgram(std::string bytes, uint64_t salt) {
  Model model{ModelKind::kInference, ParseProgram(bytes)};
  std::unordered_set<const Var*> unread;
  for (const auto& op : model.program->root().ops) {
    for (const Var* var : op->Reads()) unread.erase(var);
    unread.insert(op->outputs.begin(), op->outputs.end());
  }
  for (const auto& var : model.program->vars()) {
    if (var->persistable) model.values[var->name] = SmallTensor(*var, salt);
    if (unread.contains(var.get())) model.fetches.push_back(var->name);
  }
  Exercise(model, salt);
}

std::string Record(const Tensor& tensor) {
  std::string desc = {'\x08', static_cast<char>(tensor.dtype())};
  for (uint64_t size : tensor.shape()) {
    for (desc += '\x10'; size >= 128; size >>= 7) desc += static_cast<char>(size | 128);
    desc += static_cast<char>(size);
  }
  const auto length = static_cast<uint32_t>(desc.size());
  return std::string(16, '\0') + std::string(reinterpret_cast<const char*>(&length), 4) + desc +
         std::string(reinterpret_cast<const char*>(tensor.data()), tensor.bytes().size());
}

// It gets the weights that it declares.
template <paddle::SourceProgram (*kRead)(std::string_view)>
void PaddleProgram(std::string bytes, uint64_t salt) {
  const paddle::SourceProgram source = kRead(bytes);
  std::string records;
  for (const paddle::Port& weight : source.weights) {
    const auto found = source.declarations.find(weight.variable);
    TensorType type;
    if (found != source.declarations.end())
      type = {PaddleDType(found->second.dtype), found->second.shape};
    for (int64_t& size : type.shape) size = size < 0 ? 2 : size;
    records += Record(SmallTensor(type, salt));
  }
  Put("model.pdiparams", records);
  Load(Put("model.pdmodel", bytes), salt);
}

// They get a program that declares what they hold, and sums each.
void PaddleTensors(std::string bytes, uint64_t salt) {
  constexpr size_t kMostRecords = 8;
  std::vector<TensorType> types;
  PaddleTensorFile file(Put("model.pdiparams", bytes));
  try {
    while (types.size() < kMostRecords && !file.at_end()) types.push_back(file.ReadNext("").type());
  } catch (const Error&) {
    types.emplace_back();
  }
  std::vector<std::string> ops;
  for (size_t i = 0; i < types.size(); ++i) {
    const size_t weight = 2 * i + 1;
    ops.push_back(
        Str(R"({"#":"p","A":[0,0,0,"w)", i, R"("],"O":{"%":)", weight,
            R"(,"TT":{"#":"0.t_dtensor","D":[{"#":"0.t_)", types[i].dtype, R"("},)", types[i].shape,
            R"(,"NCHW",[],0]}}},{"#":"1.sum","A":[],"I":[{"%":)", weight, R"(}],"O":[{"%":)",
            weight + 1, R"(,"TT":{"#":"NULL"}}]},{"#":"1.fetch","I":[{"%":)", weight + 1,
            R"(}],"O":[],"A":[{"N":"name","AT":"y)", i, R"("},{"N":"col","AT":)", i, "}]}"));
  }
  Load(Put("model.json", Str(R"({"base_code":{"magic":"pir"},"program":{"regions":[{"blocks":)",
                             R"([{"args":[],"ops":[)", Join(ops), "]}]}]}}")),
       salt);
}

void Onnx(std::string bytes, uint64_t salt) {
  [[maybe_unused]] static const fs::path external = Put("data", std::string(256, '\2'));
  const fs::path file = Put("model.onnx", bytes);
  try {
    onnx::PrepareHandover(InputFile(file));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the importer may still take it.
  }
  Load(file, salt);
}

struct Target {
  std::string_view name;
  void (*run)(std::string bytes, uint64_t salt);
  std::string (*mutate)(std::string bytes, Engine& random);
};

constexpr std::array<Target, 6> kTargets = {{
    {"file", OurFile, MutateSafetensors},
    {"program", BareProgram, MutateProtobuf},
    {"paddle_desc", PaddleProgram<paddle::ReadProgramDesc>, MutateProtobuf},
    {"paddle_json", PaddleProgram<paddle::ReadJsonProgram>, MutateJson},
    {"paddle_tensors", PaddleTensors, MutateBytes},
    {"onnx", Onnx, MutateProtobuf},
}};

const Target* chosen = nullptr;
bool tells_outcomes = false;

}  // namespace

// libFuzzer owns the command line, so gflags cannot parse it. It skips the arguments that start
// with two dashes, which are read here.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    tells_outcomes |= argument == "--outcomes";
    for (const Target& target : kTargets) {
      if (argument == Str("--target=", target.name)) chosen = &target;
    }
  }
  if (chosen == nullptr) {
    std::cerr << "--target= takes one of "
              << Join(kTargets, [](const Target& target) { return target.name; }) << '\n';
    std::exit(2);
  }
  SetPrintSink([](const std::string&) {});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen->run({reinterpret_cast<const char*>(data), size}, XXH3_64bits(data, size));
    if (tells_outcomes) std::cerr << "outcome: it ran\n";
  } catch (const Error& refusal) {
    if (tells_outcomes) std::cerr << "outcome: " << refusal.what() << '\n';
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Engine random(seed);
  const std::string bytes = chosen->mutate({reinterpret_cast<const char*>(data), size}, random);
  if (bytes.empty() || bytes.size() > room) return size;
  std::ranges::copy(bytes, data);
  return bytes.size();
}

}  // namespace oarlock::fuzz
