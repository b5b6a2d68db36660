import numpy as np
import pytest

from fastens._checks.scalars import check_int, check_real


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.int8, float])
def test_numpy_numbers_pass_without_warnings(kind):
    assert check_real("x", kind(1), 0, 1) == 1.0


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 10**400, -(10**400)], ids=range(5))
def test_what_no_float_can_hold_is_refused(value):
    with pytest.raises(ValueError, match="x must be a finite number"):
        check_real("x", value)


@pytest.mark.parametrize("value", [True, np.timedelta64(7, "D"), "1", None])
@pytest.mark.parametrize("check", [check_int, check_real])
def test_only_numbers_are_numbers(check, value):
    with pytest.raises(TypeError, match="x must be a"):
        check("x", value, 0)
