// Constant folding for inference: work that depends only on the weights is done once, at load.
#pragma once

#include <string>
#include <vector>

#include "framework/model.h"

namespace oarlock::inference {

// The same model with the weights that it never writes as constants of its program, and after the
// passes below. Its values are those persistables that runs change. It may lose variables
// that the fetches do not need, feeds among them. A weight that the caller no longer holds is freed
// as soon as it has been replaced.
Model Fold(Model model, Target target = {});

// These change the root block.

// Turns each op that reads only constants into constants. Unless `widens` is set, it leaves the ops
// that would make a matrix of narrow weights larger.
void FoldConstants(Program& program, const std::vector<std::string>& fetches, bool widens = true);
// Turns the float ops between a dequantize and a quantize into ops on the codes, which changes the
// rounding. Returns whether it has changed the program, which must then be pruned.
bool FoldQuantized(Program& program, const std::vector<std::string>& fetches);
// Moves into a convolution's constant weights and bias the batch norms, scales and shifts that
// follow it. This changes the rounding.
void FoldIntoConvolutions(Program& program, const std::vector<std::string>& fetches);
// Writes a transposed convolution whose windows tile its output as one matmul and a shuffle. The
// convolution kernel would pass over the input once for each tap.
void UpsampleByMatMul(Program& program);

// Keeps weights of 4, 8 and 16 bits narrow, in inner blocks too, and packs them for the CPU. The
// program must be pruned and folded afterwards.
void ReadNarrowWeights(Program& program, const std::vector<std::string>& fetches, Target target);
// Holds the matrices of products only in the CPU's packed form, in inner blocks too. The program
// must be pruned afterwards.
void PackMatrices(Program& program, const std::vector<std::string>& fetches, Isa isa);
// The same for the filters of some convolutions.
void PackFilters(Program& program, const std::vector<std::string>& fetches, Isa isa);

bool IsMatrixTranspose(const Op& op);
// Appends to the root block an op that gives the variable this value.
void AppendConstant(Program& program, Var& var, Tensor value);
// No tensor unless the op is a constant.
Tensor ConstantOf(const Op& op);

}  // namespace oarlock::inference
