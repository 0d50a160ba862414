// Inputs for a saved program: random ones, or those of a file.
#pragma once

#include <filesystem>
#include <string>

#include "executor/executor.h"
#include "framework/model.h"

namespace oarlock::bench {

// `shapes` is like "x:64x784,y:64". A size that is neither given there nor declared is 1. Floats
// are seeded normal numbers, and integers are below `int_limit`.
Feeds MakeFeeds(const Model& model, const std::string& shapes, int64_t int_limit);

// `path` is a safetensors file with one tensor for each of the model's inputs, and no others.
Feeds ReadFeeds(const Model& model, const std::filesystem::path& path);

}  // namespace oarlock::bench
