#include "operators/distributed/exchange.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/registry.h"
#include "framework/run_store.h"

namespace oarlock::distributed {
namespace {

// The exchanged data is kept in the run's store rather than the arena, since an exchange may
// outlive a run that fails. A ticket holds the data's key in the store, and the number to pass to
// Communicator::Await.
class StartKernel final : public Kernel {
 public:
  explicit StartKernel(const PrimitiveCall& call)
      : parts_(call.inputs), ticket_(call.output()), has_weights_(call.attrs.Bool("has_weights")) {
    if (has_weights_) {
      weights_ = parts_.back();
      parts_.pop_back();
    }
    for (const Operand& part : parts_) count_ += part.size();
    const DType dtype = parts_.front().dtype;
    const TensorType shown = {dtype, parts_.size() == 1 ? parts_[0].shape() : Shape{count_}};
    exchange_ = {static_cast<Collective>(call.attrs.Int("collective")),
                 static_cast<int>(call.attrs.Int("root")),
                 Str(call.attrs.String("what"), " (", shown, ')')};
    needs_.nanoseconds = static_cast<double>(shown.Bytes()) / frozen::kExchangedBytesPerNanosecond;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const bool gathers = exchange_.collective == Collective::kGather;
    Exchange exchange = exchange_;
    exchange.data = Tensor({parts_.front().dtype, {gathers ? count_ * WorldSize() : count_}});
    const int64_t item = ItemSize(exchange.data.dtype());
    std::byte* next = exchange.data.data() + (gathers ? count_ * Rank() * item : 0);
    for (const Operand& part : parts_)
      CopyOut(buffers, part, std::exchange(next, next + part.size() * item));
    if (has_weights_) {
      const Tensor copy({weights_.dtype, weights_.shape()});
      CopyOut(buffers, weights_, copy.data());
      exchange.weights = Digest({reinterpret_cast<const char*>(copy.data()), copy.bytes().size()});
    }
    auto* const ticket = buffers.Get<int64_t>(ticket_);
    ticket[0] = context.store->NewKey();
    context.store->Put(ticket[0], {exchange.data});
    ticket[1] = CurrentCommunicator()->Start(std::move(exchange));
  }

 private:
  static void CopyOut(const Buffers& buffers, const Operand& x, std::byte* to) {
    if (x.size() > 0)
      CopyStrided(x.dtype, buffers[x.buffer], x.layout, to, Layout::Dense(x.shape()));
  }

  std::vector<Operand> parts_;
  Operand weights_;
  Operand ticket_;
  bool has_weights_;
  int64_t count_ = 0;
  Exchange exchange_;
};

class FinishKernel final : public Kernel {
 public:
  explicit FinishKernel(const PrimitiveCall& call)
      : ticket_(call.inputs[0]), output_(call.output()) {
    needs_.nanoseconds = static_cast<double>(output_.size() * ItemSize(output_.dtype)) /
                         frozen::kExchangedBytesPerNanosecond;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const auto* const ticket = buffers.Get<int64_t>(ticket_);
    const std::vector<Tensor>& stored = context.store->Get(ticket[0]);
    const TensorType expected = {output_.dtype, output_.shape()};
    Require(stored.size() == 1 && stored[0].type() == expected,
            "the ticket is not that of these values");
    CurrentCommunicator()->Await(ticket[1], [&] { context.Check(); });
    std::ranges::copy(stored[0].bytes(), buffers[output_.buffer]);
    context.store->Put(ticket[0], {});
  }

 private:
  Operand ticket_;
  Operand output_;
};

template <class Made>
std::unique_ptr<Kernel> MakeExchangeKernel(const PrimitiveCall& call) {
  return std::make_unique<Made>(call);
}

const TensorType kTicketType = {DType::kInt64, {2}};

const OpDef kStart =
    Primitive("start_exchange", [](Inputs, const Attrs&) { return ValueInfo{kTicketType}; })
        .Arity(1, kAnyNumber)
        .Attr("collective", 0)
        .Attr("root", 0)
        .Attr("what", "")
        .Attr("has_weights", false)
        .Traits(kCanFail | kHasEffects)
        .Kernel(Device::kCpu, MakeExchangeKernel<StartKernel>)
        .def();

ValueInfo FinishedType(Inputs in, const Attrs& attrs) {
  Require(in[0].info() == kTicketType, "a ticket is ", kTicketType);
  return {{attrs.Type("dtype"), ShapeFrom(in[1])}};
}

const OpDef kFinish = Primitive("finish_exchange", FinishedType)
                          .Arity(2)
                          .Attr("dtype", TypeAttr(DType::kFloat32))
                          .SizeInput(1)
                          .Traits(kCanFail | kHasEffects | kDenseInputs)
                          .Kernel(Device::kCpu, MakeExchangeKernel<FinishKernel>)
                          .def();

}  // namespace

Value StartExchange(Values parts, const Request& request) {
  if (request.weights) parts.push_back(request.weights);
  const Attrs attrs = {{"collective", static_cast<int64_t>(request.collective)},
                       {"root", request.root},
                       {"what", request.what},
                       {"has_weights", static_cast<bool>(request.weights)}};
  return parts.front().builder().Emit(kStart, parts, attrs).front();
}

Value FinishExchange(Value ticket, DType dtype, const Size& count) {
  Builder& builder = ticket.builder();
  return builder
      .Emit(kFinish, Values{ticket, Vector(builder, {count})}, {{"dtype", TypeAttr(dtype)}})
      .front();
}

// FNV-1a.
uint64_t Digest(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace oarlock::distributed
