#include "rondo/distributed.h"

#include "bindings/binding.h"

namespace rondo::python {

RONDO_BINDINGS(distributed, m) {
  using distributed::DataParallel;
  using distributed::ReduceOp;
  const nb::call_guard<Waiting> waits;
  nb::enum_<ReduceOp>(m, "ReduceOp")
      .value("SUM", ReduceOp::Sum)
      .value("AVG", ReduceOp::Average)
      .value("MIN", ReduceOp::Min)
      .value("MAX", ReduceOp::Max);
  m.def("rank", &distributed::rank);
  m.def("world_size", &distributed::world_size);
  m.def("local_rank", &distributed::local_rank);
  m.def("all_reduce", &distributed::all_reduce, waits);
  m.def("broadcast", &distributed::broadcast, waits);
  m.def("all_gather", &distributed::all_gather, waits);
  m.def("barrier", &distributed::barrier, waits);

  nb::class_<Guarded<DataParallel>>(m, "DataParallel")
      .def("__init__",
           [](Guarded<DataParallel>* self, const std::vector<Tensor>& parameters,
              const std::vector<Tensor>& buffers, int64_t bucket_bytes) {
             const Waiting waiting;
             new (self) Guarded<DataParallel>(DataParallel(parameters, buffers, {bucket_bytes}));
           })
      .def("set_sync", [](Guarded<DataParallel>& parallel, bool enabled) { parallel.set_sync(enabled); });
}

}  // namespace rondo::python
