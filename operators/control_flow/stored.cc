#include "operators/control_flow/stored.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "operators/size.h"

namespace oarlock {
namespace {

// A read counts as an effect, so that it keeps its order: a later effect may write the same key
// again.
constexpr unsigned kReadsStore = kCanFail | kHasEffects;

class CopyingKernel final : public Kernel {
 public:
  CopyingKernel(PrimitiveCall call, StoreFunction function, double nanoseconds)
      : call_(std::move(call)), function_(std::move(function)) {
    needs_.nanoseconds = nanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::vector<Tensor> inputs;
    for (const Operand& input : call_.inputs) {
      const Tensor& copy = inputs.emplace_back(TensorType{input.dtype, input.shape()});
      if (copy.size() == 0) continue;
      CopyStrided(input.dtype, buffers[input.buffer], input.layout, copy.data(),
                  Layout::Dense(input.shape()));
    }
    const Operand& output = call_.output();
    function_(std::move(inputs),
              Tensor::Borrow({output.dtype, output.shape()}, buffers[output.buffer]), call_.attrs,
              *context.store);
  }

 private:
  PrimitiveCall call_;
  StoreFunction function_;
};

const Tensor& Entry(const RunStore& store, const Tensor& key, int64_t index) {
  const std::vector<Tensor>& tensors = store.Get(key.At<int64_t>(0));
  Require(index < std::ssize(tensors), "there is no result ", index);
  return tensors[index];
}

ValueInfo SizesType(Inputs, const Attrs& attrs) {
  const Ints& ranks = attrs.Get<Ints>("ranks");
  return {{DType::kInt64, {std::accumulate(ranks.begin(), ranks.end(), int64_t{0})}}};
}

void ReadSizes(const std::vector<Tensor>& in, const Tensor& out, const Attrs& attrs,
               const RunStore& store) {
  const Ints& ranks = attrs.Get<Ints>("ranks");
  auto next = out.elements<int64_t>().begin();
  for (int i = 0; i < std::ssize(ranks); ++i) {
    const Tensor& tensor = Entry(store, in[0], i);
    Require(tensor && tensor.type().rank() == ranks[i], "result ", i, " must have rank ", ranks[i]);
    next = std::ranges::copy(tensor.shape(), next).out;
  }
}

const OpDef kStoredSizes = Primitive("stored_sizes", SizesType)
                               .Attr("ranks", Ints{})
                               .Traits(kReadsStore)
                               .Kernel(Device::kCpu, StoreKernel(ReadSizes))
                               .def();

ValueInfo StoredType(Inputs in, const Attrs& attrs) {
  return {{attrs.Type("dtype"), ShapeFrom(in[1])}};
}

// An empty Tensor in the store stands for zeros.
void ReadTensor(const std::vector<Tensor>& in, const Tensor& out, const Attrs& attrs,
                const RunStore& store) {
  const Tensor& tensor = Entry(store, in[0], attrs.Int("index"));
  if (!tensor) {
    std::ranges::fill(out.bytes(), std::byte{0});
    return;
  }
  Require(tensor.type() == out.type(), "result ", attrs.Int("index"), " must be ", out.type(),
          ", but it is ", tensor.type());
  std::ranges::copy(tensor.bytes(), out.data());
}

const OpDef kStored = Primitive("stored", StoredType)
                          .Arity(2)
                          .Attr("index", 0)
                          .Attr("dtype", TypeAttr(DType::kFloat32))
                          .SizeInput(1)
                          .Traits(kReadsStore)
                          .Kernel(Device::kCpu, StoreKernel(ReadTensor))
                          .def();

}  // namespace

KernelFactory StoreKernel(StoreFunction function, double nanoseconds) {
  return [function = std::move(function), nanoseconds](const PrimitiveCall& call) {
    return std::make_unique<CopyingKernel>(call, function, nanoseconds);
  };
}

Value StoredSizes(Value key, const Ints& ranks) {
  return key.builder().Emit(kStoredSizes, {&key, 1}, {{"ranks", ranks}}).front();
}

Value Stored(Value key, int64_t index, DType dtype, Value sizes) {
  return key.builder()
      .Emit(kStored, Values{key, sizes}, {{"index", index}, {"dtype", TypeAttr(dtype)}})
      .front();
}

}  // namespace oarlock
