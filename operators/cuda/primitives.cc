#include "operators/cuda/primitives.h"

#include <map>
#include <utility>

#include "framework/program/handles.h"
#include "framework/registry.h"
#include "operators/cuda/fused.h"
#include "operators/cuda/product.h"
#include "operators/cuda/windows.h"

namespace oarlock::cuda {
namespace {

std::string Typed(const char* function, DType dtype) {
  return Str(function, '<', DeviceType(dtype), '>');
}

// Sorts each row of `length` keys, and returns the keys' positions in sorted order.
Operand Sort(Recipe& recipe, const Operand& keys, int64_t length, bool descending) {
  Operand order = recipe.Temporary(DType::kInt64, keys.shape());
  Operand spare = length > kThreads ? recipe.Temporary(DType::kInt64, keys.shape()) : order;
  for (int64_t runs = 0; runs < length; runs = runs == 0 ? kThreads : 2 * runs) {
    recipe.ForEach(keys.size(), Typed("SortPass", keys.dtype),
                   {spare, order, keys, length, runs, descending ? 1 : 0});
    std::swap(order, spare);
  }
  return order;
}

void AddArgSort(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& x = call.inputs[0];
  Operand order = Sort(recipe, x, x.shape().back(), call.attrs.Bool("descending"));
  order.layout = order.layout.Slice(x.layout.rank() - 1, 0, call.output().shape().back());
  recipe.Copy(order, call.output());
}

// A stable sort groups the rows that share an index and keeps their order, so the sums need no
// atomics.
void AddScatter(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& table = call.output();
  const Operand& indices = call.inputs[1];
  const int64_t rows = table.shape()[0];
  const std::string combine = call.def == ops::kScatterAdd ? "add" : call.attrs.String("combine");
  const std::string_view type = DeviceType(table.dtype);
  const Operand order = Sort(recipe, indices, indices.size(), false);
  recipe.ForEach(
      call.inputs[2].size(), Str("Scatter<", type, ", op_", combine, "<Wide<", type, ">>>"),
      {table, indices, call.inputs[2], order, rows, indices.size(), table.size() / rows});
}

void AddGather(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& out = call.output();
  recipe.ForEach(out.size(), Typed("Gather", out.dtype),
                 {out, call.inputs[0], call.inputs[1], call.inputs[0].shape()[0],
                  out.size() / call.inputs[1].size()});
}

void AddIndexCheck(Recipe& recipe, const PrimitiveCall& call) {
  const Ints& allowed = call.attrs.Get<Ints>("allow");
  Words words = {call.output(),
                 call.inputs[0],
                 call.inputs[1],
                 call.output().size(),
                 call.attrs.Bool("inclusive") ? 1 : 0,
                 std::ssize(allowed)};
  words.insert(words.end(), allowed.begin(), allowed.end());
  recipe.commands.emplace_back(MakeLaunch("CheckIndices(a);\n", 1, words));
}

// Calls the function for each line along the call's axis.
void AlongAxis(Recipe& recipe, const PrimitiveCall& call, const std::string& function,
               Words words) {
  const Shape& shape = call.inputs[0].shape();
  const int axis = call.attrs.Axis("axis", shape.rank());
  words.insert(words.end(), {shape[axis], shape.Count(axis + 1, shape.rank())});
  recipe.ForEach(shape.Count() / shape[axis], function, std::move(words));
}

void AddArgMax(Recipe& recipe, const PrimitiveCall& call) {
  AlongAxis(recipe, call, Typed("ArgMax", call.inputs[0].dtype), {call.output(), call.inputs[0]});
}

void AddScan(Recipe& recipe, const PrimitiveCall& call) {
  AlongAxis(recipe, call,
            Str("Scan<", DeviceType(call.output().dtype), ", ", call.inputs.size() == 2, '>'),
            {call.output(), call.inputs.front(), call.inputs.back()});
}

void AddIota(Recipe& recipe, const PrimitiveCall& call) {
  recipe.ForEach(call.output().size(), Typed("Iota", call.output().dtype), {call.output()});
}

void AddRandomKey(Recipe& recipe, const PrimitiveCall& call) {
  recipe.ForEach(1, "RandomKey", {call.output(), call.inputs[0], call.attrs.Int("stream")});
}

void AddRandomUnit(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& out = call.output();
  recipe.ForEach(out.size(), Typed("RandomUnit", out.dtype),
                 {out, call.inputs[0], out.size() / call.inputs[0].size()});
}

template <bool kPack>
void AddRepack(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& bits = kPack ? call.output() : call.inputs[0];
  const Operand& bools = kPack ? call.inputs[0] : call.output();
  recipe.ForEach(bits.size(), Str("Repack<", kPack, '>'),
                 {bits, bools, bools.size() / bits.shape()[0]});
}

// Copies one result of a branch or a while out of the buffer that holds them all.
void AddUnpack(Recipe& recipe, const PrimitiveCall& call) {
  Operand part = call.output();
  part.buffer = call.inputs[0].buffer;
  part.layout.offset =
      (call.inputs[0].layout.offset + call.attrs.Int("offset")) / ItemSize(part.dtype);
  recipe.Copy(part, call.output());
}

// The primitives whose kernels need dense inputs. Their outputs are always dense.
const std::map<std::string, void (*)(Recipe&, const PrimitiveCall&)> kOnDenseOperands = {
    {"argmax", AddArgMax},
    {"argsort", AddArgSort},
    {"check_index", AddIndexCheck},
    {"convolve", AddConvolution},
    {"convolve_input", AddConvolution},
    {"convolve_weights", AddConvolution},
    {"gather", AddGather},
    {"iota", AddIota},
    {"pack_bits", AddRepack<true>},
    {"pick_maxima", AddMaxima},
    {"random_key", AddRandomKey},
    {"random_unit", AddRandomUnit},
    {"scan", AddScan},
    {"scatter", AddScatter},
    {"scatter_add", AddScatter},
    {"spread_maxima", AddMaxima},
    {"unpack", AddUnpack},
    {"unpack_bits", AddRepack<false>},
};

}  // namespace

std::optional<Recipe> RecipeFor(const PrimitiveCall& call) {
  Recipe recipe;
  if (call.def->elementwise) {
    AddFused(recipe, {call}, 0);
  } else if (call.def == ops::kProduct) {
    AddProduct(recipe, call);
  } else if (const auto found = kOnDenseOperands.find(call.def->name);
             found != kOnDenseOperands.end()) {
    PrimitiveCall dense = call;
    for (const auto& [output, input, rows] : call.def->aliases) {
      recipe.Copy(call.inputs[input], call.outputs[output]);
      dense.inputs[input] = call.outputs[output];
    }
    for (Operand& input : dense.inputs) input = recipe.Dense(input);
    found->second(recipe, dense);
  } else {
    return std::nullopt;
  }
  return recipe;
}

}  // namespace oarlock::cuda
