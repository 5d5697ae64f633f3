"""What table_search.py cannot compare: scikit-learn, NaN, k-means, the IVF index, its file, and bad arguments."""

import re

import numpy as np
import pytest
import rondo
from rondo import search
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from .harness import assert_close

FLOAT_METRICS = ["l2", "cosine", "dot"]
NAN, INF = float("nan"), float("inf")

pytestmark = pytest.mark.usefixtures("one_device")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def blobs(clusters, each, width):
    """Points that lie around distant centres, in turn."""
    return np.tile(20 * normal(clusters, width), (each, 1)) + normal(clusters * each, width)


def on_host(queries, entries, metric):
    q, e = queries.astype(np.float64), entries.astype(np.float64)
    if metric == "l2":
        return np.linalg.norm(q[:, None] - e, axis=-1)
    lengths = np.outer(np.linalg.norm(q, axis=1), np.linalg.norm(e, axis=1))
    return 1 - q @ e.T / lengths if metric == "cosine" else -q @ e.T


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


# The exact search.


# The larger goes by way of bounds.
@pytest.mark.parametrize(("queries", "entries"), [(3, 200), (130, 4099)])
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_neighbours_are_scikit_learns(metric, queries, entries):
    q, e = normal(queries, 65), normal(entries, 65)
    oracle = NearestNeighbors(n_neighbors=10, algorithm="brute", metric=metric).fit(e.astype(np.float64))
    found = search.topk(rondo.tensor(q), rondo.tensor(e), 10, metric)
    for ours, theirs in zip(found, oracle.kneighbors(q.astype(np.float64)), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("queries", [1, 300])
def test_the_distances_are_never_stored(queries):
    q, e = rondo.empty(queries, 16), rondo.empty(100_000, 16)
    program = rondo.compile(lambda: search.topk(q, e, 10))
    program.prepare()
    assert program.scratch_bytes() < queries * len(e) * 4 / 8


def test_all_distances_may_have_more_terms_than_one_step_can():
    q, e = normal(2, 1025, 1024), normal(1024, 1024)
    found = search.distances(rondo.tensor(q), rondo.tensor(e))
    assert_close(found[:, ::256], [on_host(some, e, "l2") for some in q[:, ::256]])


@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_nan_never_ranks_first(metric):
    q, e = normal(3, 5), normal(40, 5)
    e[[0, 1, 17], [0, 4, 2]] = NAN, -NAN, NAN
    q[2, 3] = NAN
    expected = on_host(q, e, metric)
    order = expected.argsort(kind="stable")  # NumPy puts NaN last too.
    index = search.IvfIndex(rondo.tensor(normal(4, 5)), metric)
    index.add(rondo.tensor(e))
    queries = rondo.tensor(q)
    for found in search.topk(queries, rondo.tensor(e), 40, metric), index.search(queries, 40, 4):
        assert_close(found.indices, order)
        assert_close(found.distances, np.take_along_axis(expected, order, 1))


def test_infinity_comes_before_nan_and_after_every_number():
    entries = rondo.tensor([[NAN], [INF], [1e18], [-INF], [1e11]])
    assert search.topk(rondo.zeros(1), entries, 5).indices.tolist() == [4, 2, 1, 3, 0]
    assert search.topk(rondo.ones(1), entries, 5, "dot").indices.tolist() == [1, 2, 4, 3, 0]


@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_an_entry_that_is_not_found_has_no_gradient_even_if_it_is_nan(metric):
    q = rondo.tensor([1.0, 2.0], requires_grad=True)
    e = rondo.tensor([[NAN, 0.0], [2.0, 1.0]], requires_grad=True)
    search.topk(q, e, 1, metric).distances.sum().backward()
    assert q.grad.isfinite().all() and e.grad[0].tolist() == [0, 0] and e.grad[1].abs().sum() > 0


def test_a_vector_of_zeros_has_a_cosine_of_zero():
    x = rondo.tensor([[0.0, 0.0], [3.0, 4.0]])
    assert_close(search.distances(x, x, "cosine"), [[1.0, 1.0], [1.0, 0.0]])
    assert_close(search.topk(x, x, 2, "cosine").distances, [[1.0, 1.0], [0.0, 1.0]])


def of_any_length(count, width):
    """Vectors from ordinary ones up to those whose lengths float32 cannot hold."""
    x = normal(count, width)
    scales = np.resize(np.float32([1, 3e38, 1e17, 2e19, 1e-6, 1e30, 5e17]), (count, 1))
    return x / abs(x).max(1, keepdims=True) * scales


def test_a_cosine_is_right_where_squares_overflow(device):
    q, e = of_any_length(4, 9), of_any_length(40, 9)
    expected = on_host(q, e, "cosine")
    queries, entries = rondo.tensor(q), rondo.tensor(e)
    assert_close(search.distances(queries, entries, "cosine"), expected)
    found = search.topk(queries, entries, 40, "cosine")
    assert_close(found.indices, expected.argsort())
    assert_close(found.distances, np.sort(expected))


def test_bounds_and_an_index_lose_no_vector_whose_squares_overflow():
    q, e = of_any_length(130, 65), of_any_length(4099, 65)
    nearest = on_host(q, e, "cosine").argsort()[:, :3]
    assert_close(search.topk(rondo.tensor(q), rondo.tensor(e), 3, "cosine").indices, nearest)
    assert_close(filled(e, 4, "cosine").search(rondo.tensor(q[:7]), 3, 4).indices, nearest[:7])


@pytest.mark.parametrize("dtype", [rondo.float16, rondo.bfloat16])
@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_sixteen_bits_and_autocast_are_computed_in_float32(metric, dtype):
    q, e = (rondo.tensor(normal(count, 9)).to(dtype) for count in (3, 40))
    expected = on_host(q.float().numpy(), e.float().numpy(), metric)
    with rondo.autocast(q.device.type, dtype):
        assert_close(search.distances(q, e, metric), expected)
        assert_close(search.topk(q, e, 4, metric).distances, np.sort(expected)[:, :4])


def test_words_may_be_signed_or_not():
    words = np.random.default_rng(0).integers(0, 2**32, (20, 3), np.uint32)
    expected = np.bitwise_count(words[0] ^ words).sum(1, np.int32)
    query, entries = rondo.tensor(words[0].view(np.int32)), rondo.tensor(words)
    assert_close(search.distances(query, entries, "hamming"), expected)
    assert_close(search.topk(query, entries, 20, "hamming").distances, np.sort(expected))


def test_hilbert_similarities_take_complex_tensors_and_ignore_a_common_phase():
    z = rondo.view_as_complex(rondo.tensor(normal(3, 5, 2)))
    found = search.hilbert_similarities(z * (2 - 1j), z)
    assert_close(found.diagonal(), np.ones(3))


@pytest.mark.parametrize(("queries", "entries", "k"), [(0, 5, 2), (3, 5, 0), (3, 0, 0)])
@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_empty_searches_have_empty_results(metric, queries, entries, k):
    q, e = rondo.ones(queries, 4, requires_grad=True), rondo.ones(entries, 4)
    found = search.topk(q, e, k, metric)
    assert found.distances.shape == found.indices.shape == (queries, k)
    assert search.distances(q, e, metric).shape == (queries, entries)
    found.distances.sum().backward()
    assert_close(q.grad, np.zeros(q.shape))


# K-means.


def fit(points, start, **options):
    return KMeans(len(start), init=start, n_init=1, **options).fit(points.astype(np.float64))


@pytest.mark.parametrize("options", [{"max_iter": 1}, {"max_iter": 3}, {"tol": 0.05}, {"tol": 0}], ids=str)
def test_kmeans_follows_scikit_learn_from_the_same_start(options):
    points = normal(300, 5)
    theirs = fit(points, points[:7], **options)
    ours = search.kmeans(rondo.tensor(points), 7, init=rondo.tensor(points[:7]), **options)
    assert_close(ours.centroids, theirs.cluster_centers_)
    assert_close(ours.labels, theirs.labels_.astype(np.int64))
    assert (ours.inertia, ours.iterations) == (pytest.approx(theirs.inertia_), theirs.n_iter_)


def test_a_lloyd_step_gives_an_empty_cluster_the_farthest_point(device):
    points = normal(70, 3)
    start = np.concatenate([points[:2], np.full((1, 3), 50, np.float32), points[2:4]])
    found = rondo.compile(search.lloyd_step)(rondo.tensor(points), rondo.tensor(start))
    assert_close(found, fit(points, start, max_iter=1).cluster_centers_)
    assert_close(found[2], points[on_host(points, start, "l2").min(1).argmax()])


def test_kmeans_plus_plus_starts_in_every_blob_and_follows_its_seed():
    points = rondo.tensor(blobs(12, 20, 6) + 1e4)
    starts = [search.kmeans(points, 12, max_iter=0, seed=seed) for seed in (0, 1, 2, 0)]
    for start in starts:
        labels = start.labels.numpy().reshape(20, 12)
        assert (labels == labels[0]).all() and len(set(labels[0])) == 12
    assert [rondo.equal(start.centroids, starts[0].centroids) for start in starts[1:]] == [False, False, True]


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_kmeans_clusters_the_digits_as_well_as_scikit_learn(init):
    digits = load_digits().data.astype(np.float32)
    theirs = [KMeans(10, init=init, n_init=1, random_state=seed).fit(digits).inertia_ for seed in range(8)]
    ours = [search.kmeans(rondo.tensor(digits), 10, init=init, seed=seed).inertia for seed in range(3)]
    assert min(ours) < max(theirs)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_kmeans_copes_with_fewer_distinct_points_than_clusters(init):
    points = rondo.tensor([[1.0, 2.0], [3.0, 4.0]]).repeat(5, 1)
    for clusters in 2, 4, 10:
        found = search.kmeans(points, clusters, init=init)
        assert found.inertia == 0 and found.iterations < 5 and found.centroids.isfinite().all()
    assert search.kmeans(points, 1, init=init).centroids.tolist() == [[2, 3]]


# The IVF index.


def filled(entries, clusters, metric="l2"):
    index = search.IvfIndex.train(rondo.tensor(entries), clusters, metric)
    for part in np.array_split(entries, 2):
        index.add(rondo.tensor(part))
    return index


@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_an_index_reads_as_many_clusters_as_it_is_asked_to(metric):
    q, e = normal(20, 6), normal(400, 6)
    index = filled(e, 9, metric)
    centroids = index.centroids.numpy()
    owners = on_host(e, centroids, "l2" if metric == "dot" else metric).argmin(1)
    assert_close(index.cluster_sizes, np.bincount(owners, minlength=9))
    for probes in 1, 2, 5:
        probed = on_host(q, centroids, metric).argsort().argsort() < probes
        expected = np.where(probed[:, owners], on_host(q, e, metric), INF)
        least = np.sort(expected)[:, :60]
        found = index.search(rondo.tensor(q), 60, probes)
        assert_close(found.distances, least)
        assert_close(found.indices, np.where(least < INF, expected.argsort()[:, :60], -1))
        assert probes > 1 or (least == INF).any()


def test_probing_every_cluster_is_the_exact_search_ties_included(device):
    e = np.sign(normal(150, 5))
    index = search.IvfIndex(rondo.tensor(e[:6]))
    index.add(rondo.tensor(e))
    q = rondo.tensor(e[:4].reshape(2, 2, 5))
    assert_same(index.search(q, 20, 6), search.topk(q, rondo.tensor(e), 20))


def test_an_index_keeps_its_own_copies():
    centroids, e = rondo.eye(2), rondo.tensor([[0.0, 2.0], [3.0, 0.0]], requires_grad=True)
    index = search.IvfIndex(centroids)
    index.add(e)
    for changed in centroids, e.detach(), index.centroids:
        changed.zero_()
    found = index.search(rondo.eye(2), 1)
    assert (found.distances.tolist(), found.indices.tolist()) == ([[2], [1]], [[1], [0]])
    assert not found.distances.requires_grad
    assert repr(index) == "IvfIndex(2 vectors of 2 in 2 clusters, l2)"


def test_a_compiled_search_sees_what_is_added_later():
    index = search.IvfIndex(rondo.eye(2))
    find = rondo.compile(lambda query: index.search(query, 1).indices)
    for number, length in enumerate([4.0, 3.0, 2.0]):
        index.add(rondo.tensor([[length, 0.0]]))
        assert find(rondo.tensor([1.0, 0.0])).item() == number


@pytest.mark.parametrize("count", [0, 50])
@pytest.mark.parametrize("metric", FLOAT_METRICS)
def test_an_index_comes_back_from_its_file_and_goes_on(tmp_path, metric, count):
    e = rondo.tensor(normal(80, 6))
    index = search.IvfIndex(e[:5], metric)
    index.add(e[:count])
    index.save(tmp_path / "index")
    loaded = search.IvfIndex.load(tmp_path / "index")
    assert (len(loaded), loaded.metric) == (count, metric)
    for each in index, loaded:
        each.add(e[count:])
    assert_same(loaded.search(e, 4, 2), index.search(e, 4, 2))


@pytest.fixture
def saved(tmp_path):
    index = search.IvfIndex(rondo.eye(2))
    index.add(rondo.tensor([[0.0, 2.0], [3.0, 0.0], [0.0, 4.0]]))
    index.save(tmp_path / "saved.ivf")
    return tmp_path / "saved.ivf"


def test_a_file_moves_between_devices(saved, device):
    index = search.IvfIndex.load(saved, device)
    assert index.centroids.device == device
    assert index.cluster_sizes.tolist() == [1, 2]


def test_a_file_that_is_cut_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(len(whole)):
        saved.write_bytes(whole[:length])
        with pytest.raises(rondo.Error, match="saved.ivf"):
            search.IvfIndex.load(saved)


def test_a_flipped_bit_is_refused_unless_it_changes_nothing(saved, tmp_path):
    whole = saved.read_bytes()
    harmless = []
    for place in range(len(whole)):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 7]) + whole[place + 1 :])
        try:
            index = search.IvfIndex.load(saved)
        except rondo.Error as error:
            assert "saved.ivf" in str(error)
        else:
            index.save(tmp_path / "again.ivf")
            assert (tmp_path / "again.ivf").read_bytes() == whole
            harmless.append(place)
    assert set(harmless) <= set(range(*re.search(rb"rondo\.checksum", whole).span()))


def ids(*numbers):
    return rondo.tensor(numbers)


# Files whose checksums are right.
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("format", lambda: "other", "is not an IVF index"),
        ("version", lambda: 2, "of version 2, and this Rondo reads version 1"),
        ("version", lambda: 0, "damaged IVF index: there is no version 0"),
        ("metric", lambda: "hamming", "damaged IVF index.*hamming"),
        ("centroids", lambda: rondo.ones(2, 3), r"damaged IVF index.*\[2, 3\] and \[3, 2\]"),
        ("vectors", lambda: "none", "damaged IVF index"),
        ("labels", lambda: ids(0, 1), "damaged IVF index.*each of its 3 vectors"),
        ("labels", lambda: ids(0, 1, 1), "damaged IVF index: the label 1"),
        ("labels", lambda: ids(0, 1, 3), "damaged IVF index: the label 3"),
        ("clusters", lambda: ids(1, 0, 1), "damaged IVF index.*order"),
        ("clusters", lambda: ids(0, 1, 2), "damaged IVF index.*2 clusters"),
        ("clusters", lambda: ids(-1, 0, 1), "damaged IVF index.*2 clusters"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(saved, key, value, message):
    rondo.save({**rondo.load(saved), key: value()}, saved)
    with pytest.raises(rondo.Error, match=f"saved.ivf.*{message}"):
        search.IvfIndex.load(saved)


def test_a_missing_file_is_pythons_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        search.IvfIndex.load(tmp_path / "missing")


# Bad arguments.


def x(*shape):
    return rondo.ones(shape)


def small():
    return filled(normal(6, 4), 2)


# A call, and the words that its message must have, in their order.
ERRORS = [
    (lambda: search.topk(x(2, 3), x(5, 4), 1), "topk: [2,3] [5,4]"),
    (lambda: search.topk(x(4), x(4), 1), "topk: [4] [4]"),
    (lambda: search.topk(x(2, 0), x(5, 0), 1), "topk: width 0"),
    (lambda: search.topk(x(4), x(5, 4), 6), "topk: k 6 entries 5"),
    (lambda: search.topk(x(4), x(5, 4), -1), "topk: k -1"),
    (lambda: search.topk(x(4), x(5, 4), 1, "l1"), "metric l1 l2 hamming"),
    (lambda: search.topk(x(4), x(5, 4), 1, "hamming"), "topk: hamming packed f32"),
    (lambda: search.topk(x(4).long(), x(5, 4).long(), 1, "hamming"), "topk: hamming i64"),
    (lambda: search.topk(x(4), x(5, 4).int(), 1), "topk: l2 floats i32"),
    (lambda: search.distances(x(), x(5, 4)), "distances: [] [5,4]"),
    (lambda: search.similarities(x(4), x(5, 4), "l2"), "similarities: cosine l2"),
    (lambda: search.hilbert_similarities(x(3), x(5, 4)), "hilbert_similarities: [3,2] [5,4,2]"),
    (lambda: search.kmeans(x(5), 2), "kmeans: [5]"),
    (lambda: search.kmeans(x(5, 4), 6), "kmeans: 6 clusters 5 points"),
    (lambda: search.kmeans(x(5, 4), 0), "kmeans: 0 clusters"),
    (lambda: search.kmeans(x(5, 4).int(), 2), "kmeans: i32"),
    (lambda: search.kmeans(x(5, 4) * NAN, 2), "kmeans: NaN"),
    (lambda: search.kmeans(x(5, 4), 2, init=x(3, 4)), "kmeans: [2,4] [3,4]"),
    (lambda: search.kmeans(x(5, 4), 2, init=x(2, 4) * INF), "kmeans: centroids finite"),
    (lambda: search.kmeans(x(5, 4), 2, tol=-1), "kmeans: tolerance -1"),
    (lambda: rondo.compile(lambda: search.kmeans(x(5, 4), 2))(), "kmeans: compiled lloyd_step"),
    (lambda: search.lloyd_step(x(5, 4), x(2, 3)), "lloyd_step: [5,4] [2,3]"),
    (lambda: search.IvfIndex(x(0, 4)), "IvfIndex: centroids [0,4]"),
    (lambda: search.IvfIndex(x(2, 4), "hamming"), "IvfIndex: hamming"),
    (lambda: search.IvfIndex.train(x(5, 4), 6), "IvfIndex.train: 6 clusters 5 points"),
    (lambda: small().add(x(2, 3)), "IvfIndex.add: 4] [2,3]"),
    (lambda: rondo.compile(small().add)(x(2, 4)), "IvfIndex.add: compiled"),
    (lambda: small().search(x(3), 1), "IvfIndex.search: [3] [6,4]"),
    (lambda: small().search(x(4), 7), "IvfIndex.search: k 7 entries 6"),
    (lambda: small().search(x(4), 1, 0), "IvfIndex.search: probes 0 clusters 2"),
    (lambda: small().search(x(4), 1, 3), "IvfIndex.search: probes 3 clusters 2"),
]


@pytest.mark.parametrize(("call", "words"), ERRORS, ids=[words for _, words in ERRORS])
def test_an_error_names_its_cause(call, words):
    with pytest.raises(rondo.Error, match=".*".join(re.escape(w.replace(",", ", ")) for w in words.split())):
        call()


def test_an_unknown_start_is_refused():
    with pytest.raises(ValueError, match="kmeans: init must be .* got 'best'"):
        search.kmeans(x(5, 4), 2, init="best")
