#pragma once

#include "rondo/device.h"   // IWYU pragma: export
#include "rondo/dtype.h"    // IWYU pragma: export
#include "rondo/error.h"    // IWYU pragma: export
#include "rondo/ops.h"      // IWYU pragma: export
#include "rondo/program.h"  // IWYU pragma: export
#include "rondo/shape.h"    // IWYU pragma: export
#include "rondo/tensor.h"   // IWYU pragma: export
