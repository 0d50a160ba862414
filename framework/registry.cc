#include "framework/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "framework/program.h"

namespace oarlock {
namespace {

struct NameHash : std::hash<std::string_view> {
  using is_transparent = void;
};

auto& Registry() {
  static std::unordered_map<std::string, OpDef, NameHash, std::equal_to<>> registry;
  return registry;
}

// While an operator library loads, its definitions are collected here. They are checked afterwards,
// since no exception may pass through dlopen.
thread_local std::vector<OpDef>* loading = nullptr;

}  // namespace

const Attrs& Forward::attrs() const { return op_.attrs; }

// A composite's own kernel need not handle inputs without elements.
bool OpDef::IsKernel(Inputs inputs, Target target) const {
  const auto has_elements = [](Value x) { return x.shape().Count() > 0; };
  return !lowering || (kernels.contains(target.device) && target.isa != Isa::kReference &&
                       std::ranges::all_of(inputs, has_elements));
}

Attrs OpDef::Check(size_t inputs, const Attrs& given) const {
  Require(std::cmp_greater_equal(inputs, min_inputs) && std::cmp_less_equal(inputs, max_inputs),
          "it cannot take ", inputs, " inputs");
  const auto is_like = [](const Attrs::Entry& a, const Attrs::Entry& b) {
    return a.second.index() == b.second.index() && a.first == b.first;
  };
  if (std::ranges::equal(given, defaults, is_like)) return given;
  Attrs attrs = defaults;
  for (const auto& [key, value] : given) {
    const oarlock::Attr* expected = defaults.Find(key);
    Require(expected != nullptr, "it has no attribute '", key, "'");
    if (std::holds_alternative<double>(*expected) && std::holds_alternative<int64_t>(value)) {
      attrs.Set(key, static_cast<double>(std::get<int64_t>(value)));
      continue;
    }
    RequireType(expected->index() == value.index(), "'", key, "' must be ", KindOf(*expected),
                ", not ", KindOf(value));
    attrs.Set(key, value);
  }
  return attrs;
}

Define& Define::Arity(int least, int most) {
  def_.min_inputs = least;
  def_.max_inputs = most;
  return *this;
}

Define& Define::Attr(std::string_view name, oarlock::Attr default_value) {
  def_.defaults.Set(name, std::move(default_value));
  return *this;
}

Define& Define::Traits(unsigned traits) {
  def_.traits |= traits;
  return *this;
}

Define& Define::SizeInput(int input) {
  def_.size_input = input;
  return *this;
}

Define& Define::Computes(ElementwiseOp op) {
  def_.elementwise = op;
  return *this;
}

Define& Define::AfterPruning(std::function<void(Op&)> change) {
  def_.after_pruning = std::move(change);
  return *this;
}

Define& Define::Aliases(int output, int input, std::optional<int> rows) {
  def_.aliases.push_back({output, input, rows});
  return *this;
}

Define& Define::ReplayFlag(std::string name) {
  Attr(name, false);
  def_.replay_flag = std::move(name);
  return *this;
}

Define& Define::Infer(ShapeRule rule) {
  return Infer([rule = std::move(rule)](Inputs in, const Attrs& attrs) {
    std::vector<ValueInfo> outputs;
    outputs.push_back(rule(in, attrs));
    return outputs;
  });
}

Define& Define::Infer(ShapeRules rule) {
  def_.shape_rule = std::move(rule);
  return *this;
}

Define& Define::Blocks(BlockRule rule) {
  def_.block_rule = std::move(rule);
  return *this;
}

Define& Define::Lower(Lowering lowering) {
  def_.lowering = std::move(lowering);
  return *this;
}

Define& Define::View(ViewRule rule) {
  def_.view = std::move(rule);
  return Traits(kMovesData);
}

Define& Define::Batch(int input, BatchRule rule) {
  def_.batch_input = input;
  def_.batch = std::move(rule);
  return *this;
}

Define& Define::Batch(int input) {
  return Batch(input, [name = def_.name](Inputs in, const Attrs& attrs, const auto&, const Shape&) {
    return Call(name, {in.begin(), in.end()}, attrs);
  });
}

Define& Define::Reference(ReferenceFunction function) {
  return Reference([function = std::move(function)](
                       std::span<const DenseArray> in, std::span<const DenseArray> out,
                       const Attrs& attrs) { function(in, out.front(), attrs); });
}

Define& Define::Reference(ReferenceFunctions function) {
  def_.reference = std::move(function);
  return *this;
}

Define& Define::Kernel(Device device, KernelFactory factory) {
  def_.kernels[device] = std::move(factory);
  return *this;
}

Define& Define::Masks(std::function<bool(const Op&)> condition) {
  def_.masks = std::move(condition);
  return *this;
}

Define& Define::Holds(std::function<Contents(const Op&)> rule) {
  def_.contents = std::move(rule);
  return *this;
}

Define& Define::KeepZeros(std::function<void(Op&, int)> change) {
  def_.keep_zeros = std::move(change);
  return *this;
}

Define& Define::ForTest(std::function<void(Op&)> change) {
  def_.for_test = std::move(change);
  return *this;
}

Define& Define::Gradients(GradientRule rule) {
  def_.gradient = std::move(rule);
  return *this;
}

Define& Define::Gradient(std::function<Value(const Forward&, Value, int)> rule) {
  return Gradients([rule = std::move(rule)](const Forward& op, Inputs dy) {
    Values gradients(op.inputs().size());
    for (int input = 0; input < std::ssize(gradients); ++input) {
      if (op.Wants(input)) gradients[input] = rule(op, dy.front(), input);
    }
    return gradients;
  });
}

Define& Define::Gradient(std::function<Value(const Forward&, Value)> rule) {
  return Gradient([rule = std::move(rule)](const Forward& op, Value dy, int input) {
    return input == 0 ? rule(op, dy) : Value();
  });
}

Define& Define::NoGradient() {
  return Gradients([](const Forward& op, Inputs) { return Values(op.inputs().size()); });
}

Define Primitive(std::string name, ShapeRules rule) {
  return Define(std::move(name)).Infer(std::move(rule));
}

Define Primitive(std::string name, ShapeRule rule) {
  return Define(std::move(name)).Infer(std::move(rule));
}

Define Composite(std::string name, Value (*lowering)(Value, const Attrs&)) {
  return Define(std::move(name)).Lower([lowering](Inputs in, const Attrs& attrs) {
    return Values{lowering(in[0], attrs)};
  });
}

Define Composite(std::string name, Value (*lowering)(Value, Value, const Attrs&)) {
  return Define(std::move(name)).Arity(2).Lower([lowering](Inputs in, const Attrs& attrs) {
    return Values{lowering(in[0], in[1], attrs)};
  });
}

Define Composite(std::string name, Value (*lowering)(Inputs, const Attrs&)) {
  return Define(std::move(name)).Lower([lowering](Inputs in, const Attrs& attrs) {
    return Values{lowering(in, attrs)};
  });
}

Define Composite(std::string name, Values (*lowering)(Inputs, const Attrs&)) {
  return Define(std::move(name)).Lower(lowering);
}

Registered::Registered(const Define& define) {
  if (loading != nullptr) {
    loading->push_back(define.def());
    return;
  }
  const bool added = Registry().emplace(define.def().name, define.def()).second;
  Require(added, "the operator '", define.def().name, "' is defined twice");
}

std::vector<std::string> LoadOpLibrary(const std::string& path) {
  struct Library {
    std::vector<OpDef> defs;
    bool added = false;
  };
  // Definitions are remembered by handle, since opening a library again does not rerun its
  // initializers.
  static std::map<void*, Library> libraries;

  std::vector<OpDef> defs;
  loading = &defs;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  loading = nullptr;
  if (handle == nullptr) Fail(ErrorKind::kFile, "cannot load operators: ", dlerror());
  Library& library = libraries.try_emplace(handle, std::move(defs)).first->second;
  Require(!library.defs.empty(), path, " defines no operator");

  std::vector<std::string> names;
  for (const OpDef& def : library.defs) {
    Require(
        library.added || (!Registry().contains(def.name) && !std::ranges::count(names, def.name)),
        path, " defines '", def.name, "', which is the name of another operator");
    Require(def.lowering || (def.shape_rule && (def.reference || def.view)), path, " defines '",
            def.name, "' with neither a lowering nor a shape rule and a reference kernel");
    names.push_back(def.name);
  }
  for (const OpDef& def : library.defs) Registry().emplace(def.name, def);
  library.added = true;
  return names;
}

const OpDef& FindOp(std::string_view name) {
  const auto found = Registry().find(name);
  if (found == Registry().end()) Fail(ErrorKind::kUnsupported, "there is no operator '", name, "'");
  return found->second;
}

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> defs;
  for (const auto& [name, def] : Registry()) defs.push_back(&def);
  std::ranges::sort(defs, {}, &OpDef::name);
  return defs;
}

}  // namespace oarlock
