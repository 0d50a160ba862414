#include "tools/bench/feeds.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <random>
#include <sstream>

#include "framework/float_conversion.h"
#include "framework/formats/content.h"
#include "framework/formats/safetensors.h"
#include "framework/program/printable.h"

namespace oarlock::bench {
namespace {

// Sizes are separated by 'x' or ','; inputs by ',', ';' or a space; a name from its sizes by ':' or
// '='.
std::map<std::string, Shape> ParseShapes(std::string text) {
  std::erase_if(text, [](char c) { return c == '[' || c == ']'; });
  std::replace_if(text.begin(), text.end(), [](char c) { return c == ',' || c == ';'; }, ' ');
  std::map<std::string, Shape> shapes;
  Shape* shape = nullptr;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t mark = word.find_last_of(":=");
    if (mark != std::string::npos) shape = &(shapes[word.substr(0, mark)] = {});
    std::istringstream sizes(mark == std::string::npos ? word : word.substr(mark + 1));
    for (std::string size; std::getline(sizes, size, 'x');) {
      int64_t number = -1;
      const auto parsed = std::from_chars(size.data(), size.data() + size.size(), number);
      Require(shape != nullptr && number >= 0 && parsed.ptr == size.data() + size.size(),
              "--shapes must look like x:64x784,y:64, but it has '", word, "'");
      shape->push_back(number);
    }
  }
  return shapes;
}

}  // namespace

Feeds MakeFeeds(const Model& model, const std::string& shapes, int64_t int_limit) {
  std::map<std::string, Shape> given = ParseShapes(shapes);
  std::mt19937_64 random(0);
  std::normal_distribution<double> normal;
  Feeds feeds;
  for (const std::string& name : model.feeds) {
    TensorType type = model.program->GetVar(name);
    std::replace(type.shape.begin(), type.shape.end(), kUnknownSize, int64_t{1});
    if (const auto entry = given.extract(name)) type.shape = entry.mapped();
    const Tensor tensor(type);
    VisitAnyDType(type.dtype, [&]<class T>(T) {
      for (T& element : tensor.elements<T>()) {
        element = IsFloat(type.dtype) ? static_cast<T>(normal(random))
                                      : static_cast<T>(random() % int_limit);
      }
    });
    feeds.emplace_back(name, tensor);
  }
  if (!given.empty()) {
    Fail(ErrorKind::kValue, "--shapes names '", given.begin()->first,
         "', but the model's inputs are ", Join(model.feeds));
  }
  return feeds;
}

Feeds ReadFeeds(const Model& model, const std::filesystem::path& path) {
  InputFile file(path);
  Require(KindOfFile(file).content == Content::kOurs, "--inputs takes a safetensors file, and ",
          path, " is not one. The command 'oarlock bench' also takes a file that ends in .npz.");
  std::map<std::string, Tensor> given = ReadTensorFile(file, ChecksumRule::kIgnore).tensors;
  const std::string names = Join(given, [](const auto& entry) { return Printable(entry.first); });
  const std::string wanted = Join(model.feeds, Printable);
  Feeds feeds;
  for (const std::string& name : model.feeds) {
    const auto entry = given.extract(name);
    Require(!entry.empty(), "--inputs lacks '", Printable(name), "'; it has ",
            names.empty() ? "no arrays" : names, ", and the model's inputs are ", wanted);
    const TensorType& declared = model.program->GetVar(name);
    Require(AreInterchangeable(declared.dtype, entry.mapped().dtype()) &&
                Compatible(declared.shape, entry.mapped().shape()),
            "the input '", Printable(name), "' must be ", declared, ", but in --inputs it is ",
            entry.mapped().type());
    feeds.emplace_back(name, ConvertFloats(entry.mapped(), declared.dtype));
  }
  if (!given.empty()) {
    Fail(ErrorKind::kValue, "--inputs has '", Printable(given.begin()->first),
         "', but the model's inputs are ", wanted);
  }
  return feeds;
}

}  // namespace oarlock::bench
