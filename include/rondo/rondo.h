#pragma once

#include "rondo/attention.h"          // IWYU pragma: export
#include "rondo/autograd.h"           // IWYU pragma: export
#include "rondo/complex.h"            // IWYU pragma: export
#include "rondo/convolution.h"        // IWYU pragma: export
#include "rondo/device.h"             // IWYU pragma: export
#include "rondo/distributed.h"        // IWYU pragma: export
#include "rondo/dtype.h"              // IWYU pragma: export
#include "rondo/error.h"              // IWYU pragma: export
#include "rondo/fft.h"                // IWYU pragma: export
#include "rondo/functional.h"         // IWYU pragma: export
#include "rondo/functional_extras.h"  // IWYU pragma: export
#include "rondo/kernel.h"             // IWYU pragma: export
#include "rondo/lr_scheduler.h"       // IWYU pragma: export
#include "rondo/math.h"               // IWYU pragma: export
#include "rondo/mode.h"               // IWYU pragma: export
#include "rondo/module.h"             // IWYU pragma: export
#include "rondo/nn.h"                 // IWYU pragma: export
#include "rondo/ops.h"                // IWYU pragma: export
#include "rondo/optim.h"              // IWYU pragma: export
#include "rondo/program.h"            // IWYU pragma: export
#include "rondo/scan.h"               // IWYU pragma: export
#include "rondo/serialize.h"          // IWYU pragma: export
#include "rondo/shape.h"              // IWYU pragma: export
#include "rondo/sorting.h"            // IWYU pragma: export
#include "rondo/state.h"              // IWYU pragma: export
#include "rondo/tensor.h"             // IWYU pragma: export
