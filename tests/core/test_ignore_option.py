"""`ignore=` on claims and measures."""

from pathlib import Path

import pytest

from pytest_claims import claim, measure
from pytest_claims.errors import ClaimsError


@pytest.mark.parametrize("decorator", [claim, measure])
def test_ignore_is_normalised_and_validated(decorator):
    mark = decorator("a", ignore=[Path("./logs/"), "$RUN_ID", "runs//*.db"])
    assert mark.args[0].ignore == ("logs", "RUN_ID", "runs/*.db")
    with pytest.raises(ClaimsError, match=rf"@{decorator.__name__}.*write ignore=\['logs'\]"):
        decorator("a", ignore="logs")
    with pytest.raises(ClaimsError, match="paths and variables' names"):
        decorator("a", ignore=[1])
