"""What fixing the factors' sd at one does to Tsay's ten stocks."""

import numpy as np
import pandas as pd

import bayesfactor as bf


def run() -> pd.DataFrame:
    returns, industries = bf.datasets.load("tsay_barra"), bf.datasets.load("tsay_barra_industries")
    models = {
        "`CrossSectionalRegression`": bf.CrossSectionalRegression(industries),
        '`BarraModel(tails="normal")`': bf.BarraModel(industries, tails="normal"),
        "`textbook.barra_model`": bf.textbook.barra_model(industries),
    }
    rows = []
    for name, model in models.items():
        fit = model.fit(returns, seed=1)
        sds = fit.factor_returns()["mean"].unstack().std()[industries.unique()]
        ratio = np.sqrt(fit.covariance().to_numpy().sum() / returns.cov().to_numpy().sum())
        rows.append(
            {"model": name, **sds.add_prefix("sd, "), "equal-weight volatility over the sample's": ratio}
        )
    return pd.DataFrame(rows)
