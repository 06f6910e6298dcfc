"""Sparse input, weighting and link analysis, against other packages and the formulas."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import multiway as mw
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import svds


@pytest.fixture(scope="module")
def counts():
    """Documents x terms, where the first terms are common."""
    random = np.random.default_rng(0)
    return random.poisson(3 / np.arange(1, 201) ** 0.9, (300, 200)).astype(float)


@pytest.fixture(scope="module")
def routes():
    random = np.random.default_rng(1)
    label = random.integers(0, 3, 500)
    ends = [[f"n{10 * k + i}" for k, i in zip(label, random.integers(0, 13, 500))] for _ in "ab"]
    return pd.DataFrame({"source": ends[0], "target": ends[1], "label": [f"l{k}" for k in label]})


def test_every_kind_of_sparse_input_gives_the_dense_loss(counts, tmp_path):
    import pyttb
    import sparse

    coords, values = np.argwhere(counts), counts[counts != 0]
    scipy.io.mmwrite(tmp_path / "x.mtx", sp.coo_array(counts))
    own = mw.Sparse(np.asfortranarray(coords, np.uint16), values.astype(np.int8), counts.shape)
    expected = mw.fit(counts, "lsi", 3).loss
    for data in [
        own,
        pickle.loads(pickle.dumps(own)),
        own.to_scipy(),
        sp.csr_matrix(counts),
        sp.dok_array(counts),
        sparse.COO(coords.T, values, counts.shape, has_duplicates=False, sorted=True),
        pyttb.sptensor(coords, values[:, None], counts.shape),
        tmp_path / "x.mtx",
    ]:
        model = mw.fit(data, "lsi", 3)
        assert (model.entries, model.unlisted) == (len(values), "zero")
        assert model.loss == pytest.approx(expected, rel=1e-10)


def test_a_frame_and_its_file_give_one_model(routes, tmp_path):
    routes.to_csv(tmp_path / "routes.csv")
    with ThreadPoolExecutor(2) as pool:
        model = mw.fit(routes, "tophits", 3, executor=pool)
    again = mw.fit(tmp_path / "routes.csv", "tophits", 3, columns="source,target,label")
    assert (model.element_names, model.mode_names) == (again.element_names, list(routes))
    assert_allclose(model.factors[0], again.factors[0], atol=1e-5)
    assert model.repeated_entries == routes.duplicated().sum()


def test_modes_that_share_a_factor_get_one_list_of_names():
    links = pd.DataFrame({"a": list("xxyz"), "b": list("ywzw")})
    model = mw.fit(links, "blockmodel", 2)
    assert model.element_names == [list("xyzw")] * 2


def test_hits_agrees_with_networkx():
    graph = nx.gnm_random_graph(400, 1600, seed=0, directed=True)
    model = mw.fit(nx.to_scipy_sparse_array(graph), "hits")
    for factor, expected in zip(model.factors, nx.hits(graph, tol=1e-14), strict=True):
        assert_allclose(factor[:, 0] / factor.sum(), list(expected.values()), atol=1e-9)


def test_lsi_agrees_with_svds(counts, device):
    u, s, _ = (part[..., ::-1] for part in svds(sp.csr_array(counts), 8, rng=0))
    model = mw.fit(sp.csr_array(counts), "lsi", 8, device=device)
    assert_allclose(model.core, np.diag(s), atol=1e-5)
    assert_allclose(np.abs(model.factors[0]), np.abs(u), atol=1e-5)


def test_weighting_follows_its_formula_in_fits_and_queries(counts, tmp_path):
    found = (counts > 0).sum(axis=0)
    kept = (found >= 9) & (found <= 150)
    idf = np.log(300 / found[kept])
    weighted = np.log1p(counts[:, kept]) * idf
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    options = {"min_count": {1: 9}, "max_share": "1=0.5", "log": True, "idf": 1, "cosine": 0}
    data = mw.Sparse(
        np.argwhere(counts),
        counts[counts != 0],
        names={"document": range(300), "term": [f"t{j}" for j in range(200)]},
    )
    assert_allclose(mw.weigh(data, **options).to_numpy(), weighted)
    mw.fit(data, "lsi", 5, output=tmp_path / "lsi.npz", **options)
    model = mw.load(tmp_path / "lsi.npz")
    assert model.excluded[1] == list(np.flatnonzero(~kept))
    assert model.loss == pytest.approx(mw.fit(weighted, "lsi", 5).loss)
    with pytest.warns(mw.FitWarning, match="names that the model lacks"):
        assert_allclose(model.transform(data), model.factors[0], atol=1e-6)
    assert_allclose(model.transform(counts[:4]), model.factors[0][:4], atol=1e-6)

    words = model.element_names[1]
    with pytest.warns(mw.FitWarning, match="lacks these words: unheard"):
        ranked = mw.similar(model, query={"term": f"{words[3]}, {words[7].upper()} unheard!"})
    documents, query = model.factors[0] @ model.core, idf[[3, 7]] @ model.factors[1][[3, 7]]
    cosines = documents @ query / np.linalg.norm(documents, axis=1) / np.linalg.norm(query)
    assert ranked.names == list(np.argsort(-cosines)[:10])
    assert_allclose(ranked.scores, np.sort(cosines)[::-1][:10], rtol=1e-6)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.8])
def test_relate_keeps_the_cosines_from_the_threshold_on(counts, threshold):
    rows = counts * np.log(300 / np.maximum((counts > 0).sum(axis=0), 1))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = rows @ rows.T - np.eye(300) * (rows * rows).sum(axis=1)
    cited = sp.eye_array(300, k=1)
    related = mw.relate(sp.csr_array(counts), idf=True, threshold=threshold, links=cited).to_numpy()
    assert_allclose(related[..., 0], np.where(cosines >= threshold, cosines, 0), atol=1e-12)
    assert_allclose(related[..., 1], cited.toarray())


def test_similarity_follows_its_formulas(routes):
    model = mw.fit(routes, "tophits", 3)
    hubs, authorities, labels = (model.to_pandas(mode) for mode in range(3))
    authorities = authorities.reindex(hubs.index, fill_value=0)
    latent = (hubs @ hubs.T + authorities @ authorities.T) / 2

    def assert_ranked(result, expected):
        expected = expected.sort_values(ascending=False)[:4]
        pd.testing.assert_series_equal(result.to_pandas()[:4], expected, check_names=False)

    body = ["n1", "n12"]
    assert_ranked(mw.similar(model, {"source": body}), latent[body].mean(axis=1).drop(body))
    assert_ranked(mw.similar(model, "0=n1", alone=True), (hubs @ hubs.loc["n1"]).drop("n1"))
    assert_ranked(mw.similar(model, "label=l2", "source"), hubs @ (labels.loc["l2"] * model.core))
    between = mw.similar(model, {0: body}, versus={0: ["n3", "n25"]}, measure="product")
    assert between.scores == pytest.approx([latent.loc[body, ["n3", "n25"]].to_numpy().mean()])

    groups = pd.DataFrame({"team": list("aabb"), "source": [*body, "n3", "n25"]})
    of_teams = mw.similar(model, {"team": "a"}, groups=groups, measure="product")
    assert (of_teams.names, of_teams.scores) == (["b"], pytest.approx(between.scores))
    assert_allclose(
        mw.fingerprints(model, groups=groups).to_pandas().loc["a"], hubs.loc[body].mean()
    )
    for topic in mw.topics(model, top=3).topics:
        assert topic.modes[0].names == list(hubs[topic.component].abs().nlargest(3).index)


def test_completion_gives_the_cells_that_were_left_out():
    truth = mw.simulate((30, 25, 20), "cp", 2, noise=0).data
    seen = np.random.default_rng(0).random(truth.shape) < 0.15
    model = mw.fit(mw.Sparse(np.argwhere(seen), truth[seen], unlisted="missing"), "cp", 2)
    assert_allclose(model.reconstruct(at=np.argwhere(~seen)), truth[~seen], atol=1e-6)


@pytest.mark.filterwarnings("ignore::multiway.FitWarning")
@pytest.mark.parametrize("model", ["cp", "tucker"])
def test_a_completion_with_no_minimum_stops_before_its_loss_rises(model):
    random = np.random.default_rng(0)
    coords = np.unique(random.zipf(1.5, (3000, 2)) % (300, 200), axis=0)
    ratings = mw.Sparse(coords, random.integers(1, 6, len(coords)), unlisted="missing")
    early, late = (mw.fit(ratings, model, 5, starts=1, max_iter=sweeps) for sweeps in (10, 200))
    assert late.loss <= early.loss and not late.converged
    assert "+ridge" in late.warnings[-1]


def test_new_data_may_say_that_their_cells_are_missing(tmp_path):
    model = mw.fit(sp.csr_array(np.outer([1.0, 2, 3], [1.0, 2, 3, 4])), "cp", 1)
    new = mw.Sparse([[0, 0]], [2.0], (1, 4), unlisted="missing")
    assert_allclose(model.impute(new), [[2, 4, 6, 8]])
    with pytest.raises(ValueError, match="would be zeros"):
        new.save(tmp_path / "new.tns")


@pytest.mark.parametrize("unlisted", ["zero", "missing"])
def test_a_saved_table_says_what_its_other_cells_mean(unlisted, tmp_path):
    mw.Sparse([[0, 0], [1, 1], [2, 2]], [1, 2, 3], unlisted=unlisted).save(tmp_path / "few.csv")
    assert mw.Sparse.read(tmp_path / "few.csv").unlisted == unlisted


def test_tied_singular_values_keep_their_vectors_paired():
    blocks = np.kron(np.eye(3), [[2.0, 1], [0, 1]])
    core = mw.fit(sp.csr_array(blocks), "lsi", 3).core
    assert_allclose(core, np.linalg.norm(blocks, 2) * np.eye(3), atol=1e-8)


def test_tables_are_matched_by_heading_and_may_name_by_number():
    terms = pd.DataFrame({"doc": [1, 1, 2, 2, 3], "term": [7, 8, 7, 8, 9], "n": [1, 1, 1, 1, 5]})
    authors = pd.DataFrame({"author": list("xyy"), "doc": [1, 2, 3]})
    related = mw.relate(terms, authors)
    assert related.coords.tolist() == [[0, 1, 0], [1, 0, 0], [1, 2, 1], [2, 1, 1]]
    assert mw.fit(terms, "lsi", 1, unlisted="zero").shape == (3, 3)
    with pytest.raises(ValueError, match="shares no document"):
        mw.relate(terms, authors.rename(columns={"doc": "paper"}))


@pytest.mark.parametrize(
    "call, words",
    [
        (
            lambda: mw.Sparse([[0, 1], [1, -1]], [1, 2], (2, 2)),
            "entry 1 has the index -1 in mode 1",
        ),
        (lambda: mw.Sparse([[0, 0.5]], [1], (2, 2)), "index 0.5"),
        (lambda: mw.Sparse([[0, 1, 1], [1, 0, 1]], [1, 2, 3], (2, 2)), "a row for each entry"),
        (lambda: mw.Sparse([[0, 1]], [1, 2]), "give a value for each"),
        (lambda: mw.Sparse([[0, 1]], [1j]), "real numbers"),
        (lambda: mw.Sparse([["a", "b"]]), "Sparse.read"),
        (
            lambda: mw.fit(pd.DataFrame({"a": ["x", None], "b": ["y", "z"]}), "hits"),
            "no name in row 1",
        ),
        (lambda: mw.fit(np.eye(3), "hits", unlisted="zero"), "lists every cell"),
        (lambda: mw.weigh(-np.eye(3), log=True), r"cell \[0, 0\] is -1"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
