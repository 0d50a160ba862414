#include <algorithm>
#include <limits>
#include <set>

#include "framework/error.h"
#include "framework/formats/program_desc.pb.h"
#include "operators/interchange/paddle/program.h"

namespace oarlock::paddle {
namespace {

constexpr int kTensorVariable = 7;

void AddScalar(const proto::Scalar& scalar, Attribute& attribute) {
  if (scalar.has_r()) return attribute.Add(scalar.r());
  attribute.Add(scalar.has_b() ? int64_t{scalar.b()} : scalar.i());
}

Attribute AttributeOf(const proto::OpDesc::Attr& desc) {
  Attribute attribute{.text = desc.s()};
  if (desc.has_i()) attribute.Add(int64_t{desc.i()});
  if (desc.has_l()) attribute.Add(desc.l());
  if (desc.has_b()) attribute.Add(int64_t{desc.b()});
  if (desc.has_f()) attribute.Add(desc.f());
  if (desc.has_float64()) attribute.Add(desc.float64());
  if (desc.has_scalar()) AddScalar(desc.scalar(), attribute);
  for (const int64_t value : desc.ints()) attribute.Add(value);
  for (const int64_t value : desc.longs()) attribute.Add(value);
  for (const int64_t value : desc.bools()) attribute.Add(value);
  for (const double value : desc.floats()) attribute.Add(value);
  for (const double value : desc.float64s()) attribute.Add(value);
  for (const proto::Scalar& value : desc.scalars()) AddScalar(value, attribute);
  return attribute;
}

// Feeds and fetches have a column each, and need not come in that order.
using Columns = std::multimap<int64_t, Port>;

class DescReader {
 public:
  explicit DescReader(const proto::ProgramDesc& desc) : desc_(desc) {}

  SourceProgram Run() {
    std::set<std::string> weights;
    for (const proto::BlockDesc& block : desc_.blocks()) {
      for (const proto::VarDesc& var : block.vars()) {
        if (var.type().type() != kTensorVariable) continue;
        const auto& dense = var.type().dense_tensor();
        program_.declarations.insert(
            {var.name(),
             {dense.tensor().data_type(),
              Shape(dense.tensor().dims().begin(), dense.tensor().dims().end()),
              dense.lod_level() > 0}});
        if (var.persistable() && &block == &desc_.blocks(0)) weights.insert(var.name());
      }
    }
    for (const std::string& name : weights) program_.weights.push_back({name, name});
    program_.root = ReadBlock(0, 0);
    for (const auto& [column, port] : feeds_) program_.feeds.push_back(port);
    for (const auto& [column, port] : fetches_) program_.fetches.push_back(port);
    return std::move(program_);
  }

 private:
  SourceBlock ReadBlock(int index, int depth) {
    Require(depth <= kDeepestNesting, "its blocks nest deeper than ", kDeepestNesting);
    Require(index >= 0 && index < desc_.blocks_size() && used_.insert(index).second,
            "it is damaged: block ", index, " is out of place");
    SourceBlock block;
    for (const proto::OpDesc& desc : desc_.blocks(index).ops()) {
      SourceOp op = ReadOp(desc, depth);
      if (op.type != "feed" && op.type != "fetch") {
        block.ops.push_back(std::move(op));
        continue;
      }
      const Names& names = op.type == "feed" ? op.outputs["Out"] : op.inputs["X"];
      const Ints& column = op.attributes["col"].integers;
      Require(names.size() == 1 && column.size() == 1, "it is damaged: a ", op.type,
              " op is incomplete");
      (op.type == "feed" ? feeds_ : fetches_).emplace(column[0], Port{names[0], names[0]});
    }
    return block;
  }

  SourceOp ReadOp(const proto::OpDesc& desc, int depth) {
    SourceOp op{desc.type()};
    for (const auto& slot : desc.inputs())
      op.inputs[slot.parameter()].assign(slot.arguments().begin(), slot.arguments().end());
    for (const auto& slot : desc.outputs())
      op.outputs[slot.parameter()].assign(slot.arguments().begin(), slot.arguments().end());
    for (const proto::OpDesc::Attr& attr : desc.attrs()) {
      if (attr.has_block_idx()) {
        op.blocks.push_back(ReadBlock(attr.block_idx(), depth + 1));
      } else if (attr.has_var_name()) {
        op.inputs[attr.name()] = {attr.var_name()};
      } else if (attr.vars_name_size() > 0) {
        op.inputs[attr.name()].assign(attr.vars_name().begin(), attr.vars_name().end());
      } else {
        op.attributes[attr.name()] = AttributeOf(attr);
      }
    }
    return op;
  }

  const proto::ProgramDesc& desc_;
  SourceProgram program_;
  std::set<int> used_;
  Columns feeds_;
  Columns fetches_;
};

}  // namespace

SourceProgram ReadProgramDesc(std::string_view bytes) {
  proto::ProgramDesc desc;
  Require(bytes.size() <= std::numeric_limits<int32_t>::max() &&
              desc.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
              desc.blocks_size() > 0,
          "it starts as a program of Paddle's, but was cut short, as by a download that stopped, "
          "or is damaged");
  Require(!desc.has_oarlock_version(),
          "it is a bare program of Oarlock's, which static.deserialize_program reads");
  return DescReader(desc).Run();
}

}  // namespace oarlock::paddle
