import copy
import pickle
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_claims.cache.fingerprint import Fingerprints, Unstorable
from pytest_claims.cache.project import Project


def of(value, root=Path("/project")):
    return Fingerprints(Project(root)).of(value)


@dataclass
class Settings:
    width: int


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
data = st.recursive(
    atoms,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(data, data)
def test_values_share_a_fingerprint_just_when_they_read_the_same(a, b):
    assert of(a) == of(pickle.loads(pickle.dumps(a)))
    assert (of(a) == of(b)) == (repr(a) == repr(b))


def test_what_a_pickle_would_tell_apart_is_one_value():
    shared = [1]
    assert of([shared, shared]) == of([[1], [1]])
    assert of({0, 8}) == of({8, 0})
    assert of(np.arange(6).reshape(2, 3).T) == of(np.arange(6).reshape(2, 3).T.copy())
    assert of(torch.arange(9.0)[:3]) == of(torch.arange(3.0))
    assert of(layer := torch.nn.Linear(2, 2)) == of(copy.deepcopy(layer))


def test_different_values_differ():
    values = [
        *(1, 1.0, True, "1", (1,), [1], {1}, {1: 1}, np.int64(1), Settings(1), Settings(2)),
        *(np.zeros(2), np.zeros((1, 2)), np.zeros(2, "int64"), np.ma.array([0.0, 0], mask=[0, 1])),
        *(torch.zeros(2), torch.zeros(2, dtype=torch.bfloat16), torch.tensor(1.0), torch.eye(2)),
        *(torch.eye(2).to_sparse(), np.sin, np.cos, lambda x: x + 1, lambda x: x + 2),
    ]
    assert len(set(map(of, values))) == len(values)


def test_a_cycle_has_a_fingerprint():
    first, second = [1], [2]
    first.append(first)
    second.append(second)
    assert of(first) != of(second)


def test_a_path_in_the_project_moves_with_it():
    assert of(Path("/a/data"), Path("/a")) == of(Path("/b/data"), Path("/b"))


def test_a_lock_is_refused():
    with pytest.raises(Unstorable):
        of([threading.Lock()])


def test_equal_tables_are_one_value_however_they_were_built():
    pd = pytest.importorskip("pandas")
    whole = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 4.0], "name": ["a", "b"]})
    grown = pd.DataFrame({"x": [1.0, 2.0]}, index=[0, 1]).assign(y=[3.0, 4.0], name=["a", "b"])
    assert of(whole) == of(grown) == of(pd.concat([whole[:1], whole[1:]]))
    others = [
        whole.assign(y=0.0),
        whole.rename(columns={"x": "z"}),
        whole[::-1],
        whole.astype({"name": "category"}),
    ]
    assert len({of(each) for each in (whole, *others)}) == 5


def test_the_order_in_which_attributes_were_set_does_not_count():
    first, second = Settings(1), Settings(1)
    first.a, first.b, second.b, second.a = 1, 2, 2, 1
    assert of(first) == of(second)
