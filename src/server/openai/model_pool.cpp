#include "server/openai/model_pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"
#include "plan/backend.h"
#include "runtime/device_loss.h"

namespace rondo::server::openai {

ModelPool::ModelPool(const ServingOptions& options, std::function<void()> pause,
                     std::function<void()> check_stop)
    : options_(options), pause_(std::move(pause)), check_stop_(std::move(check_stop)) {}

Resident* ModelPool::find(const ServedModel& model) {
  const auto found =
      std::ranges::find_if(residents_, [&](const Resident& resident) { return &resident.model() == &model; });
  return found == residents_.end() ? nullptr : &*found;
}

bool ModelPool::is_busy() const { return std::ranges::any_of(residents_, &Resident::is_busy); }

// A model would load into less, but with a short context, or with layers on the CPU.
bool ModelPool::has_room_for(const ServedModel& model) const {
  constexpr double kRoomForWeights = 1.5;
  int64_t free_bytes = 0;
  for (const Device& device : devices_) free_bytes += device.memory_free();
  return std::ssize(residents_) < options_.max_loaded &&
         static_cast<double>(free_bytes) >= kRoomForWeights * static_cast<double>(model.weight_bytes());
}

const ServedModel* ModelPool::make_room(const ServedModel& model, bool alone) {
  while (!residents_.empty() && (alone || !has_room_for(model))) {
    const Resident& next = *std::ranges::min_element(residents_, {}, [](const Resident& resident) {
      return std::pair(resident.is_busy(), resident.last_used());
    });
    if (next.is_busy()) return &next.model();
    unload(next, fmt::format("to make room for {}", model.id()));
  }
  return nullptr;
}

Resident& ModelPool::load(const ServedModel& model) {
  const Stopwatch clock;
  LoadOptions load = options_.open_devices();
  devices_ = load.split.more_devices;
  devices_.push_back(load.device.value());
  load.sequences = options_.parallel;
  load.progress = [this, resumed = Clock::now()](int64_t /*loaded*/, int64_t /*total*/) mutable {
    constexpr auto kLoadingTurn = std::chrono::milliseconds(30);
    check_stop_();
    if (Clock::now() - resumed < kLoadingTurn) return;
    pause_();
    resumed = Clock::now();
  };
  Resident& resident = residents_.emplace_back(model, load, pause_);
  options_.log(fmt::format("Loaded {} on {} in {:.1f} s, with a context of {} tokens", model.id(),
                           resident.device().info().id, clock.seconds(), resident.context()));
  return resident;
}

void ModelPool::unload(const Resident& resident, std::string_view reason) {
  options_.log(fmt::format("Unloaded {} {}", resident.model().id(), reason));
  residents_.remove_if([&](const Resident& other) { return &other == &resident; });
  check_devices();  // Memory is freed once the work that used it is known to have ended.
}

void ModelPool::unload_idle() {
  if (options_.idle_timeout.count() == 0) return;
  const Clock::time_point since = Clock::now() - options_.idle_timeout;
  for (auto next = residents_.begin(); next != residents_.end();) {
    Resident& resident = *next++;
    if (!resident.is_busy() && resident.last_used() <= since) {
      unload(resident, fmt::format("after {} s without a request", options_.idle_timeout.count()));
    } else {
      resident.unload_adapters_idle_since(since);
    }
  }
}

void ModelPool::check_devices() const {
  for (const Device& device : devices_) device.backend().synchronize();
}

void ModelPool::abandon_devices(const std::exception_ptr& error) {
  for (Resident& resident : residents_) resident.abort(error);
  residents_.clear();
  devices_.clear();
  forget_devices();
}

}  // namespace rondo::server::openai
