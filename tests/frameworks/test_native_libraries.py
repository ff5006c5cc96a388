"""XGBoost, LightGBM, SciPy, pandas and Numba, at their boundaries."""

import pytest
from tests.frameworks.test_recording import events, script  # noqa: F401
from tests.frameworks.verdicts import alarms, assert_clean, assert_located

BOOSTERS = """
    import os, pickle
    import lightgbm, numpy as np, xgboost

    threads, rate = int(os.environ["SAMEBITS_PARAM_THREADS"]), float(os.environ["SAMEBITS_PARAM_RATE"])
    x = np.random.default_rng(0).integers(8, size=(200, 4)).astype(float)
    y = x[:, 0] - x[:, 1]
    xgboost.train({"nthread": threads, "eta": rate}, xgboost.DMatrix(x, label=y), 2)
    xgboost.XGBRegressor(n_estimators=2, n_jobs=threads, learning_rate=rate).fit(x, y)
    settings = {"verbose": -1, "deterministic": True, "force_row_wise": True, "learning_rate": rate}
    lightgbm.train({**settings, "num_threads": threads}, lightgbm.Dataset(x, y), 2)
    lightgbm.LGBMRegressor(n_estimators=2, n_jobs=threads, **settings).fit(x, y)
    assert pickle.loads(pickle.dumps(xgboost.train)) is xgboost.train
"""


def boundary_results(samebits, name, trace, *parameters):
    samebits.run("--trace", trace, *(f"--param={parameter}" for parameter in parameters), name)
    assert not events(samebits, trace, "gap")
    writes = [write for write in events(samebits, trace, "write") if write["kind"] == "output" and write["incidental"]]
    return {write["label"]: write["value"]["digest"] for write in writes}


@pytest.mark.slow
def test_boosters_count_by_their_trees_and_not_by_their_threads(samebits, script):  # noqa: F811
    name = script(BOOSTERS)
    one = boundary_results(samebits, name, "one", "threads=1", "rate=0.5")
    fits = ["xgboost.train", "XGBRegressor.fit", "lightgbm.train", "LGBMRegressor.fit"]
    assert list(one) == [f"the result of {fit}" for fit in fits]
    assert boundary_results(samebits, name, "two", "threads=2", "rate=0.5") == one
    assert not set(boundary_results(samebits, name, "slower", "threads=1", "rate=0.25").values()) & set(one.values())


@pytest.mark.slow
def test_a_race_in_xgboost_gets_advice_that_ends_it(samebits, script):  # noqa: F811
    source = """
        import numpy as np, xgboost
        rng = np.random.default_rng(0)
        x = rng.normal(size=(4000, 40)) + rng.normal(size=(4000, 1))
        xgboost.train({"booster": "gblinear", "nthread": 2}, xgboost.DMatrix(x, label=x @ rng.normal(size=40)), 30)
    """
    found = alarms(samebits.audit("--vary", "rerun", script(source)))
    if not found:
        pytest.skip("the two threads did not race on this machine")
    assert [finding["rule"] for finding in found] == ["nondeterministic-reduction"]
    assert '"nthread": 1' in found[0]["fix"]
    assert_clean(samebits.audit("--vary", "rerun", script(source.replace('"nthread": 2', '"nthread": 1'))))


UNSEEDED = {
    "pandas": ("import pandas", "print(pandas.DataFrame({'a': range(99)}).sample(9SEED).a.mean())", ", random_state=0"),
    "scipy.stats": ("from scipy import stats", "print(stats.norm.rvs(size=9SEED).mean())", ", random_state=0"),
    "scipy.qmc": ("from scipy.stats import qmc", "print(qmc.Sobol(2SEED).random(8).std())", ", rng=0"),
    "scipy.optimize": (
        "from scipy import optimize",
        "optimize.differential_evolution(optimize.rosen, [(0, 2)] * 2, maxiter=2, polish=FalseSEED)",
        ", rng=0",
    ),
}


@pytest.mark.parametrize(
    "library", [pytest.param(name, marks=() if name == "pandas" else pytest.mark.slow) for name in UNSEEDED]
)
def test_an_unseeded_call_is_located(samebits, script, library):  # noqa: F811
    imports, call, seed = UNSEEDED[library]
    report = samebits.audit("--vary", "rerun", script(f"{imports}\n{call.replace('SEED', '')}\n"))
    assert_located(report, ["unseeded-rng"], [2], most=1)
    assert_clean(samebits.audit("--vary", "rerun", script(f"{imports}\n{call.replace('SEED', seed)}\n")))


NUMBA = """import numba, numpy as np
@numba.njit
def noise(n):
    return np.random.random() * n
SEED
print(noise(2))
"""


@pytest.mark.slow
def test_numpys_seed_does_not_reach_numba(samebits, script):  # noqa: F811
    name = script(NUMBA.replace("SEED", "np.random.seed(0)"))
    report = samebits.audit("--vary", "rerun", name)
    assert_located(report, ["unseeded-rng"], [6], most=1)
    assert samebits.run("--pin", name)["digest"] == samebits.run("--pin", name)["digest"]
    advised = alarms(report)[0]["fix"].split("`")[1]
    assert_clean(samebits.audit("--vary", "rerun", script(NUMBA.replace("SEED", advised))))
