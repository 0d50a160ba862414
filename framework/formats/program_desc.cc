#include "framework/formats/program_desc.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <unordered_set>
#include <utility>

#include "framework/bools.h"
#include "framework/formats/program_desc.pb.h"
#include "framework/limits.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

enum AttrType : uint8_t {
  kString = 2,
  kBoolean = 6,
  kBlock = 8,
  kLong = 9,
  kLongs = 11,
  kFloat64 = 15,
  kTensor = 100,
};
constexpr int kDenseTensor = 7;
constexpr int kMaxNesting = 64;
constexpr const char* kBodyAttr = "sub_block";

using AttrDesc = proto::OpDesc::Attr;
using NameList = google::protobuf::RepeatedPtrField<std::string>;

void Write(const TensorType& type, proto::TensorDesc& desc) {
  desc.set_data_type(static_cast<int>(type.dtype));
  desc.mutable_dims()->Add(type.shape.begin(), type.shape.end());
}

void Write(const Attr& attr, AttrDesc& desc) {
  if (const auto* flag = std::get_if<bool>(&attr)) {
    desc.set_type(kBoolean);
    desc.set_b(*flag);
  } else if (const auto* integer = std::get_if<int64_t>(&attr)) {
    desc.set_type(kLong);
    desc.set_l(*integer);
  } else if (const auto* number = std::get_if<double>(&attr)) {
    desc.set_type(kFloat64);
    desc.set_float64(*number);
  } else if (const auto* text = std::get_if<std::string>(&attr)) {
    desc.set_type(kString);
    desc.set_s(*text);
  } else if (const auto* list = std::get_if<Ints>(&attr)) {
    desc.set_type(kLongs);
    desc.mutable_longs()->Add(list->begin(), list->end());
  } else {
    const auto& tensor = std::get<Tensor>(attr);
    desc.set_type(kTensor);
    Write(tensor.type(), *desc.mutable_tensor()->mutable_desc());
    desc.mutable_tensor()->set_data(tensor.data(), tensor.bytes().size());
  }
}

void Write(const std::vector<Var*>& vars, NameList& names) {
  for (const Var* var : vars) *names.Add() = var->name;
}

void Write(const Op& op, proto::OpDesc& desc) {
  desc.set_type(op.def->name);
  desc.add_inputs()->set_parameter("X");
  Write(op.inputs, *desc.mutable_inputs(0)->mutable_arguments());
  desc.add_outputs()->set_parameter("Out");
  Write(op.outputs, *desc.mutable_outputs(0)->mutable_arguments());
  const auto add_attr = [&](std::string_view name, const Attr& value) {
    AttrDesc& attr = *desc.add_attrs();
    attr.set_name(name.data(), name.size());
    Write(value, attr);
  };
  for (const auto& [name, value] : op.attrs) add_attr(name, value);
  if (op.force_mirroring) add_attr(kForceMirroring, *op.force_mirroring);
  const auto add_block = [&](const char* name, const Block& block) {
    AttrDesc& attr = *desc.add_attrs();
    attr.set_name(name);
    attr.set_type(kBlock);
    attr.set_block_idx(block.index);
  };
  if (op.body != nullptr) add_block(kBodyAttr, *op.body);
  for (const Block* block : op.blocks) add_block("block", *block);
  desc.set_role(static_cast<int>(op.role));
  desc.set_id(op.id);
  desc.set_source(op.source);
  if (op.flushes) desc.set_flushes(true);
  if (op.gradient_input) desc.set_gradient_input(*op.gradient_input);
}

void Write(const Var& var, proto::VarDesc& desc) {
  desc.set_name(var.name);
  desc.mutable_type()->set_type(kDenseTensor);
  Write(var, *desc.mutable_type()->mutable_dense_tensor()->mutable_tensor());
  desc.set_persistable(var.persistable);
  desc.set_need_check_feed(var.is_data);
  desc.set_is_parameter(var.is_parameter);
  desc.set_stop_gradient(var.stop_gradient);
  if (var.has_first_value) desc.set_has_first_value(true);
}

TensorType Read(const proto::TensorDesc& desc) {
  const auto* dtype = std::find_if(kDTypes.begin(), kDTypes.end(), [&](DType candidate) {
    return static_cast<int>(candidate) == desc.data_type();
  });
  Require(dtype != kDTypes.end(), "the element type ", desc.data_type(), " is not known");
  for (const int64_t size : desc.dims()) Require(size >= kUnknownSize, "a size is ", size);
  TensorType type{*dtype, Shape(desc.dims().begin(), desc.dims().end())};
  RequireWithinLimits(type.shape, "a tensor");
  return type;
}

Tensor Read(const proto::TensorValue& value) {
  const TensorType type = Read(value.desc());
  Require(type.shape.IsKnown() && type.Bytes() == std::ssize(value.data()),
          "a constant's bytes do not fill ", type);
  Tensor tensor(type);
  std::memcpy(tensor.data(), value.data().data(), value.data().size());
  NormalizeBools(tensor);
  return tensor;
}

Attr Read(const AttrDesc& desc) {
  switch (desc.type()) {
    case kBoolean:
      return desc.b();
    case kLong:
      return desc.l();
    case kFloat64:
      return desc.float64();
    case kString:
      return desc.s();
    case kLongs:
      return Ints(desc.longs().begin(), desc.longs().end());
    case kTensor:
      return Read(desc.tensor());
    default:
      Fail(ErrorKind::kValue, "the attribute '", desc.name(), "' has the unknown type ",
           desc.type());
  }
}

class Reader {
 public:
  explicit Reader(const proto::ProgramDesc& desc) : desc_(desc), state_(desc.blocks_size()) {}

  std::unique_ptr<Program> Run() {
    Require(desc_.blocks_size() > 0, "it has no block");
    for (int index = 0; index < desc_.blocks_size(); ++index) DeclareBlock(index);
    ReadOps(program_->root());
    return std::move(program_);
  }

 private:
  enum State : uint8_t { kUnread, kReading, kRead, kReadAsBody };

  static int64_t CheckedId(int64_t id) {
    Require(id >= 0 && id <= std::numeric_limits<int32_t>::max(), "an op's id is ", id);
    return id;
  }

  Block& BlockAt(int index) const {
    Require(index >= 0 && index < std::ssize(program_->blocks()), "block ", index,
            " is out of place");
    return *program_->blocks()[index];
  }

  void DeclareBlock(int index) {
    const proto::BlockDesc& desc = desc_.blocks(index);
    if (index > 0) {
      Block* forward = desc.forward_block_idx() < 0 ? nullptr : &BlockAt(desc.forward_block_idx());
      Require(forward == nullptr || forward->forward == nullptr, "block ", index,
              " is the gradient of a gradient block");
      const Block* outer = program_->AddBlock(&BlockAt(desc.parent_idx()), forward).parent;
      for (int depth = 1; outer != nullptr; outer = outer->parent, ++depth)
        Require(depth <= kMaxNesting, "blocks nest deeper than ", kMaxNesting);
    }
    for (const proto::VarDesc& var_desc : desc.vars()) {
      Var& var = program_->AddVar(BlockAt(index), var_desc.name(),
                                  {Read(var_desc.type().dense_tensor().tensor())});
      var.persistable = var_desc.persistable();
      var.is_data = var_desc.need_check_feed();
      var.is_parameter = var_desc.is_parameter();
      var.stop_gradient = var_desc.stop_gradient();
      if (var.persistable) var.contents = Contents::kFixed;
      var.has_first_value = var.persistable && var_desc.has_first_value();
      Require(index == 0 || !(var.persistable || var.is_data), "'", var.name, "' is out of place");
      Require(!var.persistable || (var.shape.IsKnown() && !var.is_data), "'", var.name,
              "' cannot be persistable");
      if (var.persistable) program_->Persistable(var.name, var);  // Called only for its checks.
    }
  }

  std::vector<Var*> Vars(const NameList& names) const {
    std::vector<Var*> vars;
    for (const std::string& name : names) vars.push_back(&program_->GetVar(name));
    return vars;
  }

  void ReadOps(Block& block) {
    Require(state_[block.index] == kUnread, "block ", block.index, " is used twice");
    Require(block.forward == nullptr || (state_[block.forward->index] == kReadAsBody &&
                                         (block.forward->parent == block.parent ||
                                          block.forward->parent == block.parent->forward)),
            "block ", block.index, " does not follow its forward block");
    state_[block.index] = kReading;
    const proto::BlockDesc& desc = desc_.blocks(block.index);
    block.params = Vars(desc.params());
    block.results = Vars(desc.results());
    for (const proto::OpDesc& op : desc.ops()) ReadOp(op, block);
    state_[block.index] = kRead;
  }

  // Checks that each param belongs to its block, unless it is an outer variable that the loop
  // carries as a state and writes as an output. Otherwise a value of one step would be visible
  // outside that step.
  static void CheckParams(const Op& op, const Block& inner) {
    std::unordered_set<const Var*> seen;
    for (int i = 0; i < std::ssize(inner.params); ++i) {
      const Var* param = inner.params[i];
      const bool is_state = IsAnyLoop(op.def) && i < op.states();
      Require(seen.insert(param).second &&
                  (param->block == &inner || (is_state && op.outputs[i] == param)),
              "'", param->name, "' cannot be a param of block ", inner.index);
    }
  }

  void ReadOp(const proto::OpDesc& desc, Block& block) {
    Require(desc.inputs_size() == 1 && desc.outputs_size() == 1 && desc.role() >= 0 &&
                desc.role() <= static_cast<int>(Role::kUpdate),
            "an op of type '", desc.type(), "' is malformed");
    const OpDef& def = FindOp(desc.type());
    Attrs attrs;
    Block* body = nullptr;
    std::vector<Block*> blocks;
    std::optional<bool> force_mirroring;
    for (const AttrDesc& attr : desc.attrs()) {
      if (attr.name() == kForceMirroring && attr.type() == kBoolean) {
        force_mirroring = attr.b();
        continue;
      }
      if (attr.type() != kBlock) {
        // Reject an unknown attribute now, before a long list of them makes Attrs::Set slow.
        Require(def.defaults.Find(attr.name()) != nullptr, def.name, ": it has no attribute '",
                attr.name(), "'");
        attrs.Set(attr.name(), Read(attr));
        continue;
      }
      const bool is_body = attr.name() == kBodyAttr;
      Block& inner = BlockAt(attr.block_idx());
      Require(inner.parent == &block && (is_body ? body : inner.forward) == nullptr, "block ",
              inner.index, " is out of place");
      ReadOps(inner);
      if (is_body) state_[inner.index] = kReadAsBody;
      (is_body ? body : blocks.emplace_back()) = &inner;
    }
    CursorGuard cursor(*program_);
    cursor->block = &block;
    cursor->role = static_cast<Role>(desc.role());
    cursor->source = desc.source();
    cursor->force_mirroring = force_mirroring;
    Op& op = program_->Append(def, Vars(desc.inputs(0).arguments()), attrs,
                              Vars(desc.outputs(0).arguments()), body, std::move(blocks));
    if (body != nullptr) CheckParams(op, *body);
    for (const Block* inner : op.blocks) CheckParams(op, *inner);
    op.flushes = desc.flushes();
    if (desc.has_gradient_input() && def.keep_zeros && IsFloat(op.inputs[0]->dtype))
      op.gradient_input = desc.gradient_input() == 0 ? 0 : 1;
    op.id = CheckedId(desc.id());
    program_->ReserveOpIds(op.id + 1);
  }

  const proto::ProgramDesc& desc_;
  std::unique_ptr<Program> program_ = std::make_unique<Program>();
  std::vector<State> state_;
};

}  // namespace

std::string SerializeProgram(const Program& program) {
  proto::ProgramDesc desc;
  desc.set_oarlock_version(kFormatVersion);
  for (const auto& block : program.blocks()) {
    proto::BlockDesc& block_desc = *desc.add_blocks();
    block_desc.set_idx(block->index);
    block_desc.set_parent_idx(block->parent != nullptr ? block->parent->index : -1);
    if (block->forward != nullptr) block_desc.set_forward_block_idx(block->forward->index);
    Write(block->params, *block_desc.mutable_params());
    Write(block->results, *block_desc.mutable_results());
    for (const auto& op : block->ops) Write(*op, *block_desc.add_ops());
  }
  for (const auto& var : program.vars()) {
    Write(*var, *desc.mutable_blocks(var->block->index)->add_vars());
  }
  Require(desc.ByteSizeLong() <= std::numeric_limits<int32_t>::max(),
          "the program is over 2 GiB; make its large constants persistable variables");
  return desc.SerializeAsString();
}

std::unique_ptr<Program> ParseProgram(std::string_view bytes) {
  proto::ProgramDesc desc;
  Require(bytes.size() <= std::numeric_limits<int32_t>::max(), "a program cannot be above 2 GiB");
  Require(desc.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "the bytes are not a ProgramDesc");
  Require(desc.has_oarlock_version(), "the ProgramDesc was not written by Oarlock");
  Require(desc.oarlock_version() <= kFormatVersion, "the program has format version ",
          desc.oarlock_version(), ", and this release reads up to ", kFormatVersion);
  try {
    return Reader(desc).Run();
  } catch (const Error& reason) {
    if (reason.kind() == ErrorKind::kMemory) throw;
    Fail(ErrorKind::kValue, "the program is not valid: ", reason.what());
  }
}

}  // namespace oarlock
