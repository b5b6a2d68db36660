import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from fastens import BaggingClassifier
from fastens.learners.kernel_svm import is_plain_svm
from fastens.learners.predictions import predict_member
from tests.samples import planted

KERNELS = ["linear", "poly", "rbf", "sigmoid"]
UNSEEN = planted(1500, seed=1)[0]


def fast_predictions(member, X, method="predict"):
    assert is_plain_svm(member[-1] if hasattr(member, "steps") else member)
    return predict_member(member, X, method)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_classes", [2, 3, 12])
@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_classes_equal_libsvms(machine, n_classes, kernel):
    member = make_pipeline(StandardScaler(), machine(kernel=kernel, coef0=0.3))
    member.fit(*planted(n_classes=n_classes))
    assert_array_equal(fast_predictions(member, UNSEEN), member.predict(UNSEEN))
    decisions = fast_predictions(member, UNSEEN, "decision_function")
    assert_allclose(decisions, member.decision_function(UNSEEN), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", [SVR, NuSVR])
def test_regressions_equal_libsvms(machine, kernel):
    member = machine(kernel=kernel, coef0=0.3, degree=2).fit(*planted())
    assert_allclose(fast_predictions(member, UNSEEN), member.predict(UNSEEN), atol=1e-11)


def test_a_large_offset_does_not_cancel():
    X, y = planted()
    member = SVR(gamma=0.2).fit(X + 1e5, y)
    assert_allclose(fast_predictions(member, X + 1e5), member.predict(X + 1e5), atol=1e-11)


def test_nan_is_refused_as_libsvm_refuses_it():
    with pytest.raises(ValueError, match="NaN"):
        BaggingClassifier(SVC(), 2).fit(*planted()).predict(np.full((1, 5), np.nan))


def test_early_stopped_members_warn_once():
    with pytest.warns(ConvergenceWarning, match=r"raised 6 times") as caught:
        BaggingClassifier(SVC(max_iter=5), 6).fit(*planted())
    assert len(caught) == 1
