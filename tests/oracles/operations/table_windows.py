"""Convolution, pooling, patches and padding."""

from math import inf, nan

import numpy as np

from .harness import normal, op, ties, values


def filters(*shape):
    return normal(*shape, std=np.prod(shape[1:]) ** -0.5)


NOT_FINITE = values(
    [[[-inf, -inf, nan, 1], [-inf, -inf, 2, nan], [inf, inf, -inf, -inf], [0, inf, -inf, -3e38]]],
    "not_finite",
)

# Halfway between pixels, and far outside.
CORNERS = values([[[[-1.0, -1], [-0.5, 0], [0, 0], [0.5, -1], [1, 1], [6e4, 0]]]], "corners")

CASES = [
    *[
        op("interpolate", normal(2, 3, 5, 7), mode=mode, twice=False, **size)
        for mode in ("nearest", "nearest-exact", "area", "bilinear", "bicubic")
        for size in ({"size": (3, 11)}, {"scale_factor": (2, 1.7)})
    ],
    op("interpolate", normal(2, 3, 7), 12, mode="linear", align_corners=True),
    op("interpolate", normal(1, 2, 4, 5), (1, 7), mode="bicubic", align_corners=True),
    op("interpolate", normal(1, 2, 3, 4, 5), None, 1.5, "trilinear", recompute_scale_factor=True),
    *[
        op(
            "grid_sample",
            normal(2, 3, 4, 5),
            normal(2, 3, 7, 2),
            mode,
            padding,
            corners,
            twice=False,
            half=corners,
        )
        for mode in ("nearest", "bilinear", "bicubic")
        for padding in ("zeros", "border", "reflection")
        for corners in (False, True)
    ],
    op(
        "grid_sample",
        normal(2, 2, 3, 1, 4),
        normal(2, 2, 3, 5, 3),
        "bilinear",
        "reflection",
        True,
        twice=False,
    ),
    op("grid_sample", normal(1, 2, 3, 4, 2), normal(1, 2, 3, 5, 3), align_corners=False, twice=False),
    op("grid_sample", normal(1, 1, 2, 4), CORNERS, "nearest", align_corners=False, twice=False),
    op("affine_grid", normal(2, 2, 3), (2, 1, 4, 5), False),
    op("affine_grid", normal(2, 3, 4), (2, 1, 3, 2, 5), True),
    op("pixel_shuffle", normal(2, 8, 3, 5), 2),
    op("pixel_unshuffle", normal(2, 6, 9), 3),
    op("conv2d", normal(2, 3, 9, 11), filters(5, 3, 3, 3), normal(5), padding=1, quick=True),
    op("conv2d", normal(3, 1, 12, 12), filters(32, 1, 5, 5), normal(32)),
    op("conv2d", normal(2, 32, 7, 7), filters(64, 32, 3, 3), padding=1),
    op(
        "conv2d",
        normal(2, 4, 10, 9),
        filters(6, 2, 3, 2),
        stride=(2, 3),
        padding=(2, 1),
        dilation=(1, 2),
        groups=2,
    ),
    op("conv2d", normal(2, 5, 6, 7), filters(10, 1, 3, 3), normal(10), stride=2, groups=5),
    op("conv2d", normal(2, 17, 5, 3), filters(9, 17, 1, 1), normal(9)),
    op("conv2d", normal(3, 6, 5), filters(2, 3, 3, 5), padding="same", dilation=(2, 1)),
    op("conv2d", normal(1, 2, 1, 1), filters(3, 2, 3, 3), padding=3),
    op("conv2d", normal(0, 2, 4, 4), filters(3, 2, 3, 3), normal(3)),
    op("conv1d", normal(2, 3, 131), filters(5, 3, 4), normal(5), stride=3, padding=2, dilation=2),
    op("conv1d", normal(4, 9), filters(4, 2, 3), padding="valid", groups=2),
    op("conv_transpose2d", normal(2, 4, 3, 5), filters(4, 3, 3, 2), normal(6), 2, 1, (1, 0), 2),
    op("conv_transpose1d", normal(2, 3, 7), filters(3, 2, 4), stride=3, dilation=2),
    op("max_pool2d", ties(2, 3, 8, 12), 2, quick=True),
    op("max_pool2d", normal(2, 3, 7, 11), (2, 3)),
    op("max_pool2d", ties(2, 3, 9, 10), 3, 2, 1, quick=True),
    op("max_pool2d", normal(3, 4, 5), 1),
    op("max_pool2d", normal(0, 3, 4, 4), 2),
    op("max_pool2d", NOT_FINITE, 2, extreme=True),
    op("max_pool2d", NOT_FINITE, 2, 1, 1, return_indices=True, extreme=True),
    op("max_pool2d", NOT_FINITE, (2, 5), 1, (1, 2), return_indices=True, extreme=True),
    op("max_pool2d", ties(2, 2, 9, 8), 5, 1, 2, return_indices=True),
    op("max_pool2d", ties(2, 9, 11), (2, 3), (3, 2), 1, (2, 3), return_indices=True),
    op("max_pool2d", normal(1, 2, 5, 7), 2, ceil_mode=True),
    op("max_pool2d", normal(1, 2, 5, 6), 2, 3, 1, ceil_mode=True),
    op("max_pool1d", ties(2, 3, 11), 3),
    op("max_pool1d", ties(3, 37), 4, 3, 2, 2, ceil_mode=True, return_indices=True),
    op("adaptive_max_pool2d", ties(2, 3, 7, 10), 3, return_indices=True),
    op("adaptive_max_pool2d", ties(2, 3, 6, 5), 1),
    op("adaptive_max_pool2d", normal(3, 4, 3), (2, 8)),
    op("adaptive_max_pool1d", ties(2, 3, 11), 4, return_indices=True),
    op("avg_pool2d", normal(2, 3, 7, 8), 2),
    op("avg_pool2d", normal(2, 3, 7, 8), 3, 2, 1, quick=True),
    op("avg_pool2d", normal(2, 3, 6, 8), 3, 2, 1, ceil_mode=True),
    op("avg_pool2d", normal(3, 6, 9), (4, 5), (1, 2), 2, ceil_mode=True, count_include_pad=False),
    op("avg_pool2d", normal(2, 5, 5), 2, ceil_mode=True, divisor_override=3),
    op("avg_pool2d", normal(2, 4, 4), 2, divisor_override=1),
    op("avg_pool2d", normal(0, 3, 4, 4), 3, 1),
    op("avg_pool1d", normal(2, 3, 10), 3, 2, 1, count_include_pad=False),
    op("avg_pool1d", normal(3, 10), 5),
    op("adaptive_avg_pool2d", normal(2, 3, 7, 10), 3),
    op("adaptive_avg_pool2d", normal(2, 3, 7, 5), 1),
    op("adaptive_avg_pool2d", normal(2, 3, 4), (None, 7)),
    op("adaptive_avg_pool2d", normal(2, 2, 5), (6, 2)),
    *(
        op("adaptive_avg_pool1d", normal(2, 12), size, half=False, twice=False)
        for size in (5, 8, 9, 12, 18, 29)
    ),
    op("unfold", normal(2, 3, 5, 6), 3),
    op("unfold", normal(2, 7, 9), (2, 3), dilation=(3, 2), padding=(1, 2), stride=(2, 3), quick=True),
    op("unfold", normal(1, 2, 6, 7), 4, padding=1),
    op("unfold", normal(0, 2, 3, 3), 2),
    op("fold", normal(2, 27, 12), (5, 6), 3),
    op("fold", normal(12, 9), (7, 8), (2, 3), dilation=(3, 2), padding=(1, 2), stride=(2, 3)),
    op("pad", normal(2, 3, 4), (1, 2, 0, 3), value=-1.5),
    op("pad", normal(3, 5), (-1, 2, 1, -2)),
    op("pad", normal(0, 2), (0, 0, 1, 1), value=2.0),
    *(op("pad", normal(2, 3, 4, 5), (4, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")),
    *(op("pad", normal(2, 3, 6), (-2, 3), mode) for mode in ("reflect", "replicate", "circular")),
]
