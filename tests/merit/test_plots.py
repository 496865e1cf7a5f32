import numpy as np
import pytest
from matplotlib.figure import Figure

from densemble.plots.study import LambdaScans, plot_angles, plot_lambdas, plot_modulation
from densemble.polarimetry.merit.diagnostics import Profile


@pytest.fixture
def axes():
    return Figure().add_subplot()


def test_the_best_lambda_is_marked(axes):
    scans = LambdaScans({"a": (np.arange(4), np.array([3, 2, 1, np.nan]))}, {"moments": 4})
    assert plot_lambdas(axes, scans).lines[0].get_markevery() == [2]


def test_the_true_density_peaks_at_the_polarization_angle(axes):
    edges = np.linspace(-np.pi / 2, np.pi / 2, 5)
    degrees, density = plot_angles(axes, edges, np.radians(30), {}).lines[0].get_data()
    assert (degrees[density.argmax()], np.trapezoid(density, np.radians(degrees))) == pytest.approx((30, 1))


def test_efficiency_enters_by_its_root(axes):
    profile = Profile(*np.array([[2.0], [0.6], [0.1], [0.25]]))
    assert plot_modulation(axes, {"a": profile}, True).lines[0].get_xydata().tolist() == [[2, 0.3]]
