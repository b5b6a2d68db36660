import numpy as np
import pytest

from fastens.datasets import load_ecb_panel, load_ecb_rates


def test_features_look_back_and_labels_look_forward():
    panel = load_ecb_panel()
    row = 12_345
    rate = panel.rates[panel.assets.iloc[row]]
    today = rate.index.get_loc(panel.X.index[row])
    change = np.log(rate.iloc[[today + 20, today - 60]].to_numpy() / rate.iloc[today])
    assert panel.X.shape == (41_232, 8)
    assert panel.X.notna().all(axis=None)
    assert panel.t1.iloc[row] == rate.index[today + 20]
    assert panel.returns.iloc[row] == pytest.approx(change[0])
    assert panel.X["momentum_60"].iloc[row] == pytest.approx(-change[1])
    coming = np.diff(np.log(rate.iloc[today : today + 21]))
    assert panel.volatility.iloc[row] == pytest.approx(np.sqrt(np.mean(coming**2)))


def test_currencies_are_chosen_by_name():
    every = load_ecb_rates(None)
    assert every.shape == (7_142, 17)
    assert load_ecb_rates().equals(every[["USD", "JPY", "GBP", "CHF", "AUD", "CAD"]])
    with pytest.raises(ValueError, match="currencies must be some of"):
        load_ecb_rates(["USD", "XYZ"])
