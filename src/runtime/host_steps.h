#pragma once

#include <memory>
#include <vector>

#include "plan/backend.h"

namespace rondo {

// As Backend::prepare, for a plan that may have host calls. The back end runs the stretches between them.
std::unique_ptr<Executable> prepare_with_host_steps(Backend& backend, std::shared_ptr<const Plan> plan,
                                                    std::vector<Binding> bindings);

}  // namespace rondo
