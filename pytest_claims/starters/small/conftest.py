import pytest
from model import fit_error

from pytest_claims import seeded


@seeded  # computed once per seed and degree, and kept until the code that it uses changes
def error(seed: int, degree: int) -> float:
    return fit_error(seed, degree)


@pytest.fixture
def cubic_error(seed: int) -> float:
    return error(seed, degree=3)


@pytest.fixture
def line_error(seed: int) -> float:
    return error(seed, degree=1)
