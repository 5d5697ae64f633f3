"""The transforms of rondo.sphere, against ducc0 in f64 and against analytic results."""

import pickle

import ducc0
import numpy as np
import pytest
import rondo
from rondo import sphere
from rondo.sphere import Grid, analys, synth

OPERATORS = {
    "synth": "spectrum",
    "analys": "field",
    "dphic": "spectrum",
    "dthetac": "spectrum",
    "dphi": "spectrum",
    "dtheta": "spectrum",
    "dphig": "field",
    "area_mean": "field",
}


def tensor(values, **options):
    return rondo.tensor(np.asarray(values, np.float32), **options)


def array(x):
    return x.detach().cpu().numpy().astype(np.float64)


def random_spectrum(grid, *batch, seed=0):
    values = np.random.default_rng(seed).standard_normal((*batch, grid.nlm, 2), np.float32).astype(np.float64)
    values[..., : grid.lmax + 1, 1] = 0
    return values


def random_field(grid, *batch, seed=1):
    shape = (*batch, grid.nlat, grid.nphi)
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(np.float64)


def random_input(name, grid, *batch):
    return (random_field if OPERATORS[name] == "field" else random_spectrum)(grid, *batch)


def ducc_options(grid, spectrum=None):
    options = {"lmax": grid.lmax, "geometry": "GL", "nthreads": 0}
    if spectrum is None:
        return options
    terms = np.ascontiguousarray(spectrum).view(np.complex128).reshape(1, -1)
    return {**options, "alm": terms, "ntheta": grid.nlat, "nphi": grid.nphi}


def ducc_synth(grid, spectrum):
    return ducc0.sht.synthesis_2d(spin=0, **ducc_options(grid, spectrum))[0]


def ducc_analys(grid, field):
    terms = ducc0.sht.analysis_2d(map=field[None], spin=0, **ducc_options(grid))
    return terms.view(np.float64).reshape(-1, 2)


def spectrum_error(actual, expected):
    return np.linalg.norm(array(actual) - expected) / np.linalg.norm(expected)


def field_error(grid, actual, expected):
    """The relative L2 error over the sphere's area."""
    squares = [np.einsum("ij,ij,i", x, x, grid.weights) for x in (array(actual) - expected, expected)]
    return np.sqrt(squares[0] / squares[1])


def tolerance(grid):
    return 2e-7 * max(grid.lmax, 15)


def angles(grid):
    return np.meshgrid(grid.theta, grid.phi, indexing="ij")


def check_transforms(grid):
    spectrum = random_spectrum(grid)
    expected = ducc_synth(grid, spectrum)
    field = synth(grid, tensor(spectrum))
    assert field_error(grid, field, expected) < tolerance(grid)
    assert spectrum_error(analys(grid, field), spectrum) < tolerance(grid)
    # Noise has all the degrees beyond lmax too.
    noise = random_field(grid)
    assert spectrum_error(analys(grid, tensor(noise)), ducc_analys(grid, noise)) < tolerance(grid)


@pytest.mark.parametrize(
    ("arguments", "nlat", "nphi"),
    [((63,), 128, 256), ((255,), 512, 1024), ((1023,), 2048, 4096), ((63, 1), 64, 128), ((20, 2), 32, 64)],
)
def test_a_grid_avoids_aliasing(arguments, nlat, nphi):
    grid = Grid(*arguments)
    assert (grid.nlat, grid.nphi, grid.npts) == (nlat, nphi, nlat * nphi)
    np.testing.assert_allclose(grid.theta, ducc0.misc.GL_thetas(nlat), rtol=0, atol=1e-12)
    np.testing.assert_allclose(grid.weights, ducc0.misc.GL_weights(nlat, 1) / (2 * np.pi), rtol=1e-9)
    assert repr(pickle.loads(pickle.dumps(grid))) == f"Grid({grid.lmax}, nlat={nlat}, nphi={nphi})"


def test_conventions(one_device):
    grid = Grid(15)
    theta, phi = angles(grid)
    fields = [np.ones_like(theta), np.cos(theta), np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi)]
    expected = np.zeros((4, grid.nlm, 2))
    expected[0, grid.index(0, 0), 0] = 3.5449077
    expected[1, grid.index(1, 0), 0] = 2.0466534
    expected[2, grid.index(1, 1), 0] = -1.4472025
    expected[3, grid.index(1, 1), 1] = 1.4472025
    np.testing.assert_allclose(array(analys(grid, tensor(fields))), expected, rtol=0, atol=1e-5)
    expected[:, : grid.lmax + 1, 1] = 7  # These are ignored.
    np.testing.assert_allclose(array(synth(grid, tensor(expected))), fields, rtol=0, atol=1e-5)

    degrees = np.concatenate([np.arange(m, grid.lmax + 1) for m in range(grid.lmax + 1)])
    np.testing.assert_array_equal(array(sphere.lam(grid)), (degrees * (degrees + 1))[:, None])
    assert sphere.area_mean(grid, tensor(fields[1] ** 2)).item() == pytest.approx(1 / 3, abs=1e-6)


def test_transforms_on_every_device(device):
    check_transforms(Grid(31))


# A GPU's shared memory holds the coefficients of at most 512 degrees at once.
def test_transforms_in_several_segments(device):
    check_transforms(Grid(520, nlat=522, nphi=1080))


@pytest.mark.parametrize("lmax", [15, 63, 127, 255, 511, 1023])
def test_transforms(one_device, lmax):
    check_transforms(Grid(lmax))


def test_transforms_beyond_lmax_1023(one_device):
    check_transforms(Grid(1439, nlat=1440, nphi=2880))


# Lengths that 4 does not divide, or with a large prime factor, take the general Fourier transforms.
@pytest.mark.parametrize(
    ("lmax", "nlat", "nphi"),
    [
        (0, 2, 4),
        (1, 2, 3),
        (16, 18, 36),
        (20, 22, 41),
        (33, 70, 140),
        (40, 42, 90),
        (42, 66, 92),
        (65, 130, 1200),
        (100, 102, 216),
    ],
)
def test_custom_grids(one_device, lmax, nlat, nphi):
    check_transforms(Grid(lmax, nlat=nlat, nphi=nphi))


def test_each_order_of_degree_720(one_device):
    """For the middle orders, sin(theta)^m is far below f32's range where the harmonic is largest."""
    grid = Grid(720, nlat=722, nphi=1500)
    places = [grid.index(720, m) for m in range(721)]
    spectrum = np.zeros((grid.nlm, 2))
    spectrum[places, 0] = 1
    field = synth(grid, tensor(spectrum))
    assert field_error(grid, field, ducc_synth(grid, spectrum)) < tolerance(grid)
    result = array(analys(grid, field))
    assert np.abs(result[places] - [1, 0]).max() < tolerance(grid)


@pytest.mark.parametrize("name", OPERATORS)
def test_batches(one_device, name):
    grid, operator = Grid(18), getattr(sphere, name)
    inputs = random_input(name, grid, 3, 3)
    expected = np.array([[array(operator(grid, tensor(item))) for item in row] for row in inputs])
    bound = tolerance(grid) * np.abs(expected).max()
    np.testing.assert_allclose(array(operator(grid, tensor(inputs))), expected, rtol=0, atol=bound)
    transposed = rondo.compile(lambda x: operator(grid, x.transpose(0, 1) * 2) + 1)(tensor(inputs))
    np.testing.assert_allclose(array(transposed), 2 * expected.swapaxes(0, 1) + 1, rtol=1e-6, atol=2 * bound)
    assert operator(grid, tensor(inputs[:0])).shape == expected[:0].shape


def test_derivatives_of_a_polynomial(one_device):
    grid = Grid(15)
    theta, phi = angles(grid)
    sine, cosine = np.sin(theta), np.cos(theta)
    field = tensor(sine**2 * cosine * np.sin(2 * phi) + sine * np.cos(phi) + cosine**3)
    by_phi = 2 * sine**2 * cosine * np.cos(2 * phi) - sine * np.sin(phi)
    by_theta = (
        (2 * sine * cosine**2 - sine**3) * np.sin(2 * phi) + cosine * np.cos(phi) - 3 * cosine**2 * sine
    )
    spectrum = analys(grid, field)
    for actual, expected in [
        (sphere.dphi(grid, spectrum), by_phi),
        (sphere.dphig(grid, field), by_phi),
        (synth(grid, sphere.dphic(grid, spectrum)), by_phi),
        (sphere.dtheta(grid, spectrum), by_theta),
        (synth(grid, sphere.dthetac(grid, spectrum)), sine * by_theta),
    ]:
        # A derivative multiplies each term's rounding by up to lmax.
        assert field_error(grid, actual, expected) < tolerance(grid) * grid.lmax / 3


def test_derivatives_of_a_random_spectrum(one_device):
    grid = Grid(63)
    spectrum = random_spectrum(grid)
    spectrum[[grid.index(63, m) for m in range(64)]] = 0  # Their derivative needs degree 64.
    by_theta, by_phi_over_sine = ducc0.sht.synthesis_2d_deriv1(**ducc_options(grid, spectrum))
    by_phi = by_phi_over_sine * np.sin(grid.theta)[:, None]
    assert field_error(grid, sphere.dtheta(grid, tensor(spectrum)), by_theta) < tolerance(grid)
    assert field_error(grid, sphere.dphi(grid, tensor(spectrum)), by_phi) < tolerance(grid)


def test_dphig_keeps_orders_up_to_lmax_minus_3(one_device):
    grid = Grid(15)
    theta, phi = angles(grid)
    field = theta * (np.sin(12 * phi) + np.sin(13 * phi))
    assert field_error(grid, sphere.dphig(grid, tensor(field)), 12 * theta * np.cos(12 * phi)) < tolerance(
        grid
    )


@pytest.mark.parametrize("nphi", [24, 22])
@pytest.mark.parametrize("name", OPERATORS)
def test_a_gradient_is_the_transpose(one_device, name, nphi):
    """A batch of unit inputs gives the operator's whole matrix."""
    grid, operator = Grid(9, nlat=12, nphi=nphi), getattr(sphere, name)
    x = tensor(random_input(name, grid), requires_grad=True)
    matrix = array(operator(grid, rondo.eye(x.numel()).reshape(-1, *x.shape))).reshape(x.numel(), -1)
    y = operator(grid, x)
    direction = np.random.default_rng(2).standard_normal(tuple(y.shape))
    (y * tensor(direction)).sum().backward()
    assert spectrum_error(x.grad.flatten(), matrix @ direction.ravel()) < tolerance(grid)


@pytest.mark.parametrize("compiled", [False, True])
def test_second_derivatives(one_device, compiled):
    """The loss is the squared spectrum of u^2. ducc0 gives its derivatives along a line, by the product rule."""
    grid = Grid(20)
    spectrum, first, second = (random_spectrum(grid, seed=seed) / 20 for seed in range(3))

    def derivatives(x, first, second):
        x = x.detach().requires_grad_()
        loss = analys(grid, synth(grid, x) ** 2).square().sum()
        (gradient,) = rondo.autograd.grad(loss, x, create_graph=True)
        slope = (gradient * first).sum()
        return slope.detach(), (rondo.autograd.grad(slope, x)[0] * second).sum()

    run = rondo.compile(derivatives) if compiled else derivatives
    slope, curvature = run(tensor(spectrum), tensor(first), tensor(second))
    u, v, w = (ducc_synth(grid, x) for x in (spectrum, first, second))
    uu, uv, uw, vw = (ducc_analys(grid, x) for x in (u * u, u * v, u * w, v * w))
    scale = tolerance(grid) * 12 * np.sum(uu * uu)
    assert slope.item() == pytest.approx(4 * np.sum(uu * uv), abs=scale)
    assert curvature.item() == pytest.approx(8 * np.sum(uv * uw) + 4 * np.sum(uu * vw), abs=scale)


@pytest.mark.parametrize("name", OPERATORS)
def test_bad_operands(one_device, name):
    grid, operator = Grid(7), getattr(sphere, name)
    good = tensor(random_input(name, grid))
    for bad in (good.T, good.flatten(), good[1:], good.sum()):
        with pytest.raises(rondo.Error, match=rf"{name}: a {OPERATORS[name]} of this grid is \[\.\.\., "):
            operator(grid, bad)
    with pytest.raises(rondo.Error, match=name):
        operator(grid, good.int())


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Grid(-1), rondo.Error, "lmax must be from 0"),
        (lambda: Grid(10**9), rondo.Error, "lmax must be from 0"),
        (lambda: Grid(7, 0), rondo.Error, "degree"),
        (lambda: Grid(7, nlat=9, nphi=16), rondo.Error, "even"),
        (lambda: Grid(7, nlat=6, nphi=16), rondo.Error, "nlat from 8"),
        (lambda: Grid(7, nlat=8, nphi=14), rondo.Error, "above"),
        (lambda: Grid(7, nlat=8), TypeError, "both nlat and nphi"),
        (lambda: Grid(7, 3, nlat=8, nphi=16), TypeError, "either a degree"),
        (lambda: Grid(7).index(3, 4), rondo.Error, "outside"),
        (lambda: Grid(7).index(8, 0), rondo.Error, "outside"),
    ],
)
def test_bad_grids(make, error, message):
    with pytest.raises(error, match=message):
        make()
