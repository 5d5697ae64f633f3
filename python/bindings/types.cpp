// Element types and devices.
#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/system.h"
#include "bindings/binding.h"
#include "rondo/program.h"
#include "runtime/device_choice.h"
#include "runtime/runtime.h"

namespace rondo::python {
namespace {

bool is_gpu(const DeviceInfo& info) { return info.kind != DeviceKind::Cpu; }

// The device that the environment chooses, whatever the default has been set to since.
Device preferred_device() { return Device::open(environment("RONDO_DEVICE").value_or("auto")); }

// The ids of the GPUs that PyTorch's names "cuda:N" stand for: CUDA's own, or else those of another driver.
const std::vector<std::string>& numbered_gpus() {
  static const std::vector<std::string> ids = [] {
    std::vector<DeviceInfo> devices = list_devices();
    std::erase_if(devices, [](const DeviceInfo& info) {
      return !info.problem.empty() || !is_gpu(info) || info.kind == DeviceKind::Software;
    });
    const auto is_cuda = [](const DeviceInfo& info) { return info.id.starts_with("cuda"); };
    if (std::ranges::any_of(devices, is_cuda)) {
      std::erase_if(devices, [&](const DeviceInfo& info) { return !is_cuda(info); });
    } else {
      std::ranges::stable_sort(devices, {}, &DeviceInfo::kind);
    }
    std::vector<std::string> found;
    found.reserve(devices.size());
    for (const DeviceInfo& info : devices) found.push_back(info.id);
    if (found.empty() && is_gpu(preferred_device().info())) found.push_back(preferred_device().info().id);
    return found;
  }();
  return ids;
}

Device numbered_gpu(int64_t number) {
  const std::vector<std::string>& ids = numbered_gpus();
  if (ids.empty()) fail("device: there is no usable GPU; `rondo devices` says why");
  if (number < 0 || number >= std::ssize(ids))
    fail("device: there is no GPU {} among {}", number, ids.size());
  return Device::open(ids[number]);
}

Device open_device(std::string_view name) {
  if (name == "cuda") {
    const Device preferred = preferred_device();
    return is_gpu(preferred.info()) ? preferred : numbered_gpu(0);
  }
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), number);
    if (error == std::errc() && end == name.end()) return numbered_gpu(number);
  }
  return Device::open(name == "cpu:0" ? "cpu" : name);
}

// One seed serves every device, as in PyTorch. Each takes it when it is first used.
struct Seeding {
  std::optional<uint64_t> seed;
  std::vector<Device> used;
};

Seeding& seeding() {
  static auto* const instance = new Seeding;
  return *instance;
}

Device seeded(Device device) {
  Seeding& state = seeding();
  if (std::ranges::find(state.used, device) != state.used.end()) return device;
  if (state.seed) untraced([&] { manual_seed(*state.seed, device); });
  state.used.push_back(device);
  return device;
}

void seed_every_device(uint64_t seed) {
  seeded(Device::get_default());
  for (const Device& device : seeding().used) manual_seed(seed, device);
  seeding().seed = seed;
}

void define_dtype(nb::module_& m) {
  nb::enum_<DType> type(m, "dtype", "An element type.");
  type.value("float32", DType::F32)
      .value("float16", DType::F16)
      .value("bfloat16", DType::BF16)
      .value("int32", DType::I32)
      .value("uint32", DType::U32)
      .value("int8", DType::I8)
      .value("uint8", DType::U8)
      .value("bool", DType::Bool)
      .value("int64", DType::I64)
      .def_prop_ro("is_floating_point", [](DType self) { return is_float(self); })
      .def_prop_ro("itemsize", [](DType self) { return block_bytes(self); });
  for (const char* method : {"__repr__", "__str__"})
    type.def(method, [](nb::handle self) { return nb::str("rondo.{}").format(self.attr("name")); });
}

void define_device(nb::module_& m) {
  using Self = const DeviceObject&;
  nb::class_<DeviceObject>(m, "device",
                           "An open device: 'cpu', 'cuda[:N]' for any GPU, 'vulkan[:N]' or 'webgpu[:N]'.")
      .def("__init__", [](DeviceObject* self, const Device& device) { new (self) DeviceObject{device}; })
      .def(
          "__init__",
          [](DeviceObject* self, const std::string& type, int index) {
            new (self) DeviceObject{seeded(open_device(fmt::format("{}:{}", type, index)))};
          },
          "type"_a, "index"_a, nb::call_guard<Enter>())
      .def_prop_ro(
          "type", [](Self self) { return is_gpu(self.device.info()) ? "cuda" : "cpu"; },
          "'cuda' for every GPU, whatever its driver.")
      .def_prop_ro("index",
                   [](Self self) -> std::optional<int> {
                     const std::string& id = self.device.info().id;
                     if (!is_gpu(self.device.info())) return std::nullopt;
                     return std::stoi(id.substr(id.find(':') + 1));
                   })
      .def_prop_ro("name", [](Self self) { return self.device.info().name; })
      .def_prop_ro("total_memory", [](Self self) { return self.device.info().memory_bytes; })
      .def("__str__", [](Self self) { return self.device.info().id; })
      .def("__repr__", [](Self self) { return fmt::format("device('{}')", self.device.info().id); })
      .def("__hash__", [](Self self) { return nb::hash(nb::cast(self.device.info().id)); })
      .def(
          "__eq__", [](Self self, Self other) { return self.device == other.device; }, nb::is_operator())
      .def("__reduce__", [](Self self) {
        return nb::make_tuple(nb::type<DeviceObject>(), nb::make_tuple(self.device.info().id));
      });

  m.def(
      "get_default_device", [] { return seeded(Device::get_default()); }, nb::call_guard<Enter>());
  m.def("manual_seed", &seed_every_device, nb::call_guard<Enter>());
  m.def("set_default_device", &Device::set_default, "device"_a);
  m.def("get_num_threads", &thread_count, "The most threads that the CPU device uses.");
  m.def("set_num_threads", &set_thread_count, "threads"_a, nb::call_guard<Enter>());
  m.def("device_types", &device_types);
  m.def("prefers_gpu", [] { return is_gpu(preferred_device().info()); });
  m.def("gpu_count", [] { return numbered_gpus().size(); });
  m.def("memory_used", [](const Device& device) { return device.memory_used(); });
  m.def("memory_peak", [](const Device& device) { return Runtime::of(device).peak_bytes(); });
  m.def("reset_memory_peak", [](const Device& device) { Runtime::of(device).reset_peak_bytes(); });
  m.def("memory_free", [](const Device& device) { return device.memory_free(); });
  m.def(
      "synchronize", [](const Device& device) { device.synchronize(); }, nb::call_guard<Waiting>());
}

}  // namespace

bool names_device(nb::handle object) noexcept {
  return object.is_none() || nb::isinstance<DeviceObject>(object) || nb::isinstance<nb::str>(object) ||
         PyLong_CheckExact(object.ptr());
}

Device device_named(nb::handle object) {
  if (object.is_none()) return seeded(Device::get_default());
  if (nb::isinstance<nb::str>(object)) return seeded(open_device(nb::borrow<nb::str>(object).c_str()));
  if (PyLong_CheckExact(object.ptr())) return seeded(numbered_gpu(nb::cast<int64_t>(object)));
  return nb::cast<const DeviceObject&>(object).device;
}

void define_types(nb::module_& m) {
  define_dtype(m);
  define_device(m);
}

}  // namespace rondo::python
