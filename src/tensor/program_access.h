#pragma once

#include <span>

#include "rondo/program.h"

namespace rondo {

struct ProgramAccess {
  // As Program::prepare on each, for functions without inputs. Their kernels are compiled in one batch.
  static void prepare_together(std::span<Program* const> programs);
};

}  // namespace rondo
