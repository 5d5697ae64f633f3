#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "rondo/optim.h"

// Schedules of the learning rate, with PyTorch's names and values. Stepped in a compiled function, one
// advances on the device with each replay; otherwise it is computed on the host. The optimiser must outlive
// it.
namespace rondo::optim {

// Copies share their progress. `last_epoch` resumes after that epoch, from each group's "initial_lr".
class LRScheduler {
 public:
  void step();
  // Jumps to an epoch, which may be fractional. Not in a compiled function.
  void step(double epoch);

  int64_t last_epoch() const;
  std::vector<double> base_lrs() const;
  std::vector<double> get_last_lr() const;

  // Its progress, and not what it was constructed with.
  State state_dict() const;
  void load_state_dict(const State& state);

  struct Point;
  class Curve;

 protected:
  LRScheduler(Optimizer& optimizer, const Curve& curve, int64_t last_epoch);

 private:
  friend struct SequentialLR;
  class Progress;

  std::shared_ptr<Progress> progress_;
};

// The next six scale whatever rate they find, so they can be combined, and keep a change made by hand.

struct StepLR : LRScheduler {
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1, int64_t last_epoch = -1);
};

struct MultiStepLR : LRScheduler {
  MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma = 0.1,
              int64_t last_epoch = -1);
};

struct ExponentialLR : LRScheduler {
  ExponentialLR(Optimizer& optimizer, double gamma, int64_t last_epoch = -1);
};

struct ConstantLR : LRScheduler {
  explicit ConstantLR(Optimizer& optimizer, double factor = 1.0 / 3, int64_t total_iters = 5,
                      int64_t last_epoch = -1);
};

struct LinearLR : LRScheduler {
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5, int64_t last_epoch = -1);
};

struct CosineAnnealingLR : LRScheduler {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0, int64_t last_epoch = -1);
};

struct CosineAnnealingWarmRestarts : LRScheduler {
  CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0, int64_t t_mult = 1, double eta_min = 0,
                              int64_t last_epoch = -1);
};

// Each list has a value for every group, or one for all.
struct OneCycleOptions {
  std::vector<double> max_lr;
  int64_t total_steps = 0;
  double pct_start = 0.3;
  bool linear = false;  // Or else along a cosine.
  bool cycle_momentum = true;
  std::vector<double> base_momentum = {0.85};
  std::vector<double> max_momentum = {0.95};
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

// A step past the end throws. A replay cannot, and stays at the end.
struct OneCycleLR : LRScheduler {
  OneCycleLR(Optimizer& optimizer, const OneCycleOptions& options, int64_t last_epoch = -1);
};

// The initial rate times a function of the epoch.
struct LambdaLR : LRScheduler {
  // This one cannot be stepped in a compiled function.
  LambdaLR(Optimizer& optimizer, const std::function<double(int64_t epoch)>& factor, int64_t last_epoch = -1);
  // This one can. The epoch is then an i32 tensor, and otherwise a number.
  LambdaLR(Optimizer& optimizer, const std::function<Operand(const Operand& epoch, size_t group)>& factor,
           int64_t last_epoch = -1);
};

// Each schedule after the first begins at its milestone, from its own epoch 0.
struct SequentialLR : LRScheduler {
  SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
               const std::vector<int64_t>& milestones, int64_t last_epoch = -1);

 private:
  static Curve join(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                    const std::vector<int64_t>& milestones);
};

struct PlateauOptions {
  bool maximize = false;
  double factor = 0.1;
  int64_t patience = 10;
  double threshold = 1e-4;
  bool relative_threshold = true;
  int64_t cooldown = 0;
  std::vector<double> min_lr = {0};  // For every group, or one for all.
  double eps = 1e-8;
};

// Lowers the rate once a metric has not improved for more than `patience` steps.
class ReduceLROnPlateau {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, PlateauOptions options = {});

  // In a compiled function, the metric must be a tensor.
  void step(const Operand& metric);

  State state_dict() const;
  void load_state_dict(const State& state);

 private:
  Optimizer& optimizer_;
  PlateauOptions options_;
  Hyperparameter best_, epoch_, bad_epochs_, cooldown_;
};

}  // namespace rondo::optim
