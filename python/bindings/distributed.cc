// Data-parallel training. The collectives themselves are ordinary ops.
#include <tuple>

#include "executor/distributed/join.h"
#include "operators/distributed/collectives.h"
#include "operators/distributed/communicator.h"
#include "operators/distributed/data_parallel.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

std::tuple<int, int, int> JoinRanks() {
  const WithoutGil released;
  const auto [rank, size, local_rank] = distributed::Join(CheckSignals);
  return {rank, size, local_rank};
}

Vars MeanGradients(const VarPairs& pairs, int64_t bucket_bytes) {
  Vars means;
  for (const auto& pair : distributed::AverageGradients(ToGradients(pairs), bucket_bytes))
    means.push_back(ToVar(pair.gradient));
  return means;
}

}  // namespace

void BindDistributed(py::module_& module) {
  module.def("join_ranks", JoinRanks);
  module.def("is_shared", [](const Program& program) {
    return distributed::WorldSize() > 1 && distributed::HasCollectives(program);
  });
  module.def("average_gradients", MeanGradients, kPart);
  module.def("share_first_values", distributed::ShareFirstValues);
}

}  // namespace oarlock::python
