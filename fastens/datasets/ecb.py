"""The European Central Bank's euro reference rates, and a labelled panel made from them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from fastens._checks.scalars import check_int
from fastens.spans import Spans

MAJORS = "USD", "JPY", "GBP", "CHF", "AUD", "CAD"
MOMENTUM_DAYS = 5, 20, 60, 120, 250
VOLATILITY_DAYS = 20, 60, 250


def load_ecb_rates(currencies: Sequence[str] | None = MAJORS) -> pd.DataFrame:
    """Daily units of each currency per euro, 1999-01-04 to 2026-11-23.

    Source: European Central Bank, euro foreign exchange reference rates. The only changes are
    the choice of the 17 currencies without gaps and the sorting by date.

    Parameters
    ----------
    currencies : sequence of str or None, default=("USD", "JPY", "GBP", "CHF", "AUD", "CAD")
        The columns to return. None gives all 17.

    Returns
    -------
    DataFrame
        7,142 business days, with a column for each currency.

    Examples
    --------
    >>> from fastens.datasets import load_ecb_rates
    >>> load_ecb_rates(["USD", "SEK"]).shape
    (7142, 2)
    """
    path = Path(__file__).with_name("ecb_rates.csv.gz")
    rates = pd.read_csv(path, index_col="date", parse_dates=True)
    if currencies is None:
        return rates
    names = [currencies] if isinstance(currencies, str) else list(currencies)
    if not names or not set(names) <= set(rates.columns):
        raise ValueError(f"currencies must be some of {list(rates.columns)}, got {currencies!r}.")
    return rates[names]


def load_ecb_panel(horizon: int = 20) -> Bunch:
    """One row a day and currency: past momentum and volatility, and the coming move.

    Parameters
    ----------
    horizon : int
        Business days from a label's start to its end.

    Returns
    -------
    Bunch
        `X` (features known on the day), `y` (1 if the rate then rises), `returns` (the coming
        log return), `volatility` (the root mean square of the coming daily log returns), `assets`
        and `t1` (the label's end), all indexed by date; `spans`; and `rates`, from
        `load_ecb_rates`.

    Examples
    --------
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> panel.X.shape, len(panel.spans)
    ((41232, 8), 41232)
    """
    rates = load_ecb_rates()
    history = max(MOMENTUM_DAYS + VOLATILITY_DAYS)
    horizon = check_int("horizon", horizon, 1, len(rates) - history - 1)
    prices = np.log(rates)
    features = {f"momentum_{days}": prices.diff(days) for days in MOMENTUM_DAYS}
    features |= {
        f"volatility_{days}": prices.diff().rolling(days).std() for days in VOLATILITY_DAYS
    }

    days = slice(history, len(rates) - horizon)
    dates = rates.index[days].repeat(rates.shape[1])

    def stacked(table: pd.DataFrame) -> pd.Series:
        return pd.Series(table.iloc[days].to_numpy().ravel(), dates)

    returns = stacked(prices.shift(-horizon) - prices).rename("return")
    mean_squares = (prices.diff() ** 2).rolling(horizon).mean().shift(-horizon)
    t1 = pd.Series(rates.index[history + horizon :].repeat(rates.shape[1]), dates, name="t1")
    return Bunch(
        X=pd.DataFrame({name: stacked(table) for name, table in features.items()}),
        y=(returns > 0).astype(int).rename("rises"),
        returns=returns,
        volatility=stacked(np.sqrt(mean_squares)).rename("volatility"),
        assets=pd.Series(np.resize(rates.columns, len(dates)), dates, name="currency"),
        t1=t1,
        spans=Spans.from_t1(t1, bars=rates.index),
        rates=rates,
    )
