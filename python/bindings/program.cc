// Programs, and what builds them. Python keeps a Program alive for as long as it holds a part of
// it.
#include "framework/program.h"

#include <utility>

#include "framework/formats/program_desc.h"
#include "framework/passes/clone.h"
#include "framework/passes/prune.h"
#include "framework/passes/replay.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/training/optimizer.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

template <class T>
std::vector<T*> Pointers(const std::vector<std::unique_ptr<T>>& owned) {
  std::vector<T*> pointers;
  pointers.reserve(owned.size());
  for (const auto& item : owned) pointers.push_back(item.get());
  return pointers;
}

void MakePersistable(Var& var, bool persistable) {
  Require(
      !persistable || (var.shape.IsKnown() && !var.is_data && var.block->parent == nullptr), "'",
      var.name,
      "' cannot be persistable: it must be outside step blocks, not data, and of a known shape");
  var.persistable = persistable;
  var.known = {};
  var.block->program->Touch();
}

void BindParts(py::module_& module) {
  py::class_<Var>(module, "Var")
      .def_readonly("name", &Var::name)
      .def_property_readonly("dtype", [](const Var& var) { return Name(var.dtype); })
      .def_property_readonly("shape", [](const Var& var) { return Ints(var.shape); })
      .def_property_readonly("block", [](const Var& var) { return var.block->index; })
      .def_readonly("is_data", &Var::is_data)
      .def_readonly("origin", &Var::origin)
      .def_property(
          "persistable", [](const Var& var) { return var.persistable; }, MakePersistable)
      .def_readwrite("is_parameter", &Var::is_parameter)
      .def_readwrite("stop_gradient", &Var::stop_gradient);

  py::class_<Op>(module, "Op")
      .def_property_readonly("type", [](const Op& op) { return op.def->name; })
      .def_property_readonly(
          "inputs", [](const Op& op) { return op.inputs; }, kPart)
      .def_property_readonly(
          "outputs", [](const Op& op) { return op.outputs; }, kPart)
      .def_property_readonly("attrs",
                             [](const Op& op) {
                               Attrs attrs = op.attrs;
                               if (op.force_mirroring)
                                 attrs.Set(kForceMirroring, *op.force_mirroring);
                               return FromAttrs(attrs);
                             })
      .def_property_readonly("body",
                             [](const Op& op) { return op.body != nullptr ? op.body->index : -1; })
      .def_property_readonly("blocks",
                             [](const Op& op) {
                               Ints indices;
                               for (const Block* block : op.blocks) indices.push_back(block->index);
                               return indices;
                             })
      .def_property_readonly("role", [](const Op& op) { return Name(op.role); })
      .def_readonly("id", &Op::id)
      .def_readonly("source", &Op::source)
      .def_property_readonly("place",
                             [](const Op& op) { return py::bytes(SourcePlace(op.source)); })
      .def("__str__", [](const Op& op) { return Str(op); });

  py::class_<Block>(module, "Block")
      .def_property_readonly(
          "parent", [](const Block& b) { return b.parent != nullptr ? b.parent->index : -1; })
      .def_property_readonly(
          "forward", [](const Block& b) { return b.forward != nullptr ? b.forward->index : -1; })
      .def_property_readonly("ops", [](const Block& b) { return Pointers(b.ops); }, kPart);
}

void BindProgramClass(py::module_& module) {
  py::class_<Program>(module, "Program")
      .def(py::init())
      .def("locate",
           [](Program& program, std::string source, std::optional<bool> force_mirroring) {
             program.cursor().force_mirroring = force_mirroring;
             program.cursor().source = std::move(source);
             program.cursor().source_is_fixed = true;
           })
      .def(
          "data",
          [](Program& program, const std::string& name, const Ints& shape,
             const std::string& dtype) {
            return ToVar(program.Data(name, shape, DTypeNamed(dtype)));
          },
          kPart)
      .def(
          "persistable",
          [](Program& program, const std::string& name, const Ints& shape,
             const std::string& dtype) {
            return ToVar(program.Persistable(name, {DTypeNamed(dtype), shape}));
          },
          kPart)
      .def(
          "create_var",
          [](Program& program, int block, const std::string& name, const Ints& shape,
             const std::string& dtype) {
            for (const int64_t size : shape)
              Require(size >= kUnknownSize, "a size cannot be ", size);
            return &program.AddVar(*program.blocks().at(block), name, {{DTypeNamed(dtype), shape}});
          },
          kPart)
      .def(
          "append",
          [](Program& program, const std::string& type, const Vars& inputs, const py::dict& attrs,
             const Vars& outputs) {
            return program.Append(FindOp(type), inputs, ToAttrs(attrs), outputs).outputs;
          },
          kPart)
      // Appends the ops that a composite stands for, in place of the composite.
      .def(
          "append_lowering",
          [](Program& program, const std::string& type, const Vars& inputs, const py::dict& attrs) {
            Values values;
            for (Var* input : inputs) values.push_back(program.ValueOf(input));
            const OpDef& def = FindOp(type);
            Require(static_cast<bool>(def.lowering), "'", type, "' is no composite");
            return ToVars(def.lowering(values, def.Check(inputs.size(), ToAttrs(attrs))));
          },
          kPart)
      .def(
          "random_key", [](Program& program) { return ToVar(RandomKey(program)); }, kPart)
      .def("rename", &Program::Rename)
      .def("find_var", &Program::FindVar, kPart)
      .def(
          "vars", [](const Program& program) { return Pointers(program.vars()); }, kPart)
      .def(
          "blocks", [](const Program& program) { return Pointers(program.blocks()); }, kPart)
      .def("version", &Program::version)
      .def("current_block", [](Program& program) { return program.cursor().block->index; })
      .def("clone", [](const Program& program,
                       bool for_test) { return for_test ? CloneForTest(program) : Clone(program); })
      .def("next_op_id", &Program::next_op_id)
      .def("clone_range", CloneRange)
      .def("pruned",
           [](const Program& program, Names fetches, bool keep_writes) {
             return Prune(program, {.fetches = std::move(fetches), .keep_writes = keep_writes});
           })
      .def("inline", InlineProgram, kPart)
      .def("serialize",
           [](const Program& program) { return py::bytes(SerializeProgram(*Clone(program))); })
      .def_static("parse", [](const py::bytes& bytes) { return ParseProgram(bytes); })
      .def("__str__", [](const Program& program) { return Str(program); });
}

void BindRnn(py::module_& module) {
  py::class_<StaticRnn>(module, "StaticRnn")
      .def(py::init([](Program& program, bool reverse, Var* steps, Var* lengths) {
        RnnOptions options{.reverse = reverse, .sequence_length = ToValue(lengths)};
        if (steps != nullptr) options.steps = Size(ToValue(steps));
        return std::make_unique<StaticRnn>(program, options);
      }))
      .def("open", &StaticRnn::Open)
      .def("close", &StaticRnn::Close)
      .def("abandon", &StaticRnn::Abandon)
      .def(
          "step_input", [](StaticRnn& rnn, Var* x) { return ToVar(rnn.StepInput(ToValue(x))); },
          kPart)
      .def(
          "memory", [](StaticRnn& rnn, Var* first) { return ToVar(rnn.Memory(ToValue(first))); },
          kPart)
      .def(
          "filled_memory",
          [](StaticRnn& rnn, const Ints& shape, Var* reference, double fill, int batch_axis,
             int reference_axis) {
            return ToVar(rnn.Memory(shape, ToValue(reference), fill, batch_axis, reference_axis));
          },
          kPart)
      .def("update_memory", [](StaticRnn& rnn, Var* memory,
                               Var* next) { rnn.UpdateMemory(ToValue(memory), ToValue(next)); })
      .def("step_output", [](StaticRnn& rnn, Var* value) { rnn.StepOutput(ToValue(value)); })
      .def(
          "outputs", [](const StaticRnn& rnn) { return ToVars(rnn.outputs()); }, kPart)
      .def(
          "final",
          [](const StaticRnn& rnn, Var* memory) { return ToVar(rnn.Final(ToValue(memory))); },
          kPart);
}

void BindTraining(py::module_& module) {
  using Pairs = std::vector<std::pair<Var*, Var*>>;
  module.def(
      "gradients",
      [](const Vars& targets, const Vars& inputs, const Vars& weights, const Vars& stops) {
        return ToVars(
            Gradients(ToValues(targets), ToValues(inputs), ToValues(weights), ToValues(stops)));
      },
      kPart);
  module.def(
      "append_backward",
      [](Var* loss, const Vars& parameters, const Vars& stops) {
        Pairs pairs;
        for (const auto& pair :
             AppendBackward(ToValue(loss), ToValues(parameters), ToValues(stops))) {
          pairs.emplace_back(ToVar(pair.parameter), ToVar(pair.gradient));
        }
        return pairs;
      },
      kPart);
  module.def(
      "state",
      [](Program& main, const std::string& name, Var* first, bool parameter) {
        return ToVar((parameter ? Parameter : State)(main, name, ToValue(first)));
      },
      kPart);
}

}  // namespace

void BindProgram(py::module_& module) {
  BindParts(module);
  BindProgramClass(module);
  BindRnn(module);
  BindTraining(module);
}

}  // namespace oarlock::python
