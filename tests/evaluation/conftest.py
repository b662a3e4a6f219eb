import numpy as np
import pandas as pd
import pytest

import bayesfactor as bf


@pytest.fixture(scope="session")
def stocks():
    return bf.datasets.load("stocks").iloc[-120:, :8]


@pytest.fixture(scope="session")
def market():
    return bf.datasets.load("sp500")


@pytest.fixture(scope="session")
def simulated():
    """Returns of 5 assets on 40 months from a market model with normal tails, and the market."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-31", periods=40, freq="ME")
    market = pd.Series(rng.normal(0.005, 0.04, 40), dates, name="market")
    values = np.outer(market, rng.uniform(0.5, 1.5, 5)) + rng.normal(0, 0.05, (40, 5))
    return pd.DataFrame(values, dates, list("ABCDE")), market


@pytest.fixture(scope="session")
def posterior(simulated):
    returns, market = simulated
    return bf.MarketModel(market, tails="normal", pooling=False).fit(returns, seed=1)
