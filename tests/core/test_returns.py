"""What `runs` and `versus` take, and what `@claim` and `@measure` refuse."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_claims import above, claim, measure, runs, versus
from pytest_claims.declare.claims import as_typed
from pytest_claims.declare.observations import observation_of
from pytest_claims.errors import ClaimsError
from pytest_claims.plugin.messages import for_record

TABLE = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]


@pytest.mark.parametrize(
    "kind",
    [
        list,
        iter,
        np.array,
        lambda values: np.array(values, np.int8),
        lambda values: torch.tensor(values, requires_grad=True).bfloat16(),
        lambda values: list(torch.tensor(values)),
        lambda values: dict(enumerate(values)).values(),
        lambda values: pd.DataFrame(values, index=[9, 4, 7]),
        lambda values: pd.DataFrame(values, index=[9.5, 4, 7]).convert_dtypes().squeeze(),
    ],
)
def test_runs_takes_any_kind_of_column_or_table(kind):
    assert runs(kind(TABLE)).scores.tolist() == TABLE
    assert runs(kind([1.0, 2.0, 3.0])).scores.tolist() == [[1], [2], [3]]


def test_two_frames_are_matched_by_their_column_names():
    frame = pd.DataFrame(TABLE, columns=["pong", "qbert"])
    assert versus(a=runs(frame), b=runs(frame[["qbert", "pong"]])).runs["b"].tolist() == TABLE
    with pytest.raises(ClaimsError, match="alike in both arms"):
        versus(a=runs(frame), b=runs(frame.rename(columns={"pong": "Pong"})))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: runs([]), "no scores"),
        (lambda: runs(pd.DataFrame({"a": []})), "no scores"),
        (lambda: runs([[], []]), "no scores"),
        (lambda: runs([1, math.nan]), "nan for run 1, but no run may be dropped"),
        (lambda: runs([[1, 2], [3, math.inf]]), "inf for run 1, task 1"),
        (lambda: runs(pd.Series([1, None], dtype="Int64")), "no run may be dropped"),
        (lambda: runs(np.ma.array([1, 2], mask=[0, 1])), "no run may be dropped"),
        (lambda: runs([[1, 2], [3]]), "2 scores for run 0, but 1 for run 1"),
        (lambda: runs([1, "0.9"]), "'0.9' for run 1, but that is text"),
        (lambda: runs(pd.DataFrame({"acc": [1], "name": ["a"]})), "column 'name'"),
        (lambda: runs(np.ones((2, 2, 2))), "runs × tasks"),
        (lambda: runs({"pong": [1, 2]}), "for a mapping"),
        (lambda: runs("scores.csv"), "takes a list"),
        (lambda: runs(0.9), "takes a list"),
        (lambda: runs(np.zeros((2000, 1000))), "at most 1,000,000"),
        (lambda: versus(a=1), "two named arms"),
        (lambda: versus(1, 2), "two named arms"),
        (lambda: versus(a=1, b=2, c=3), "family="),
        (lambda: versus(a=runs([1]), b=1), "mixes runs"),
        (lambda: versus(a=[1, 2], b=[3, 4]), "wrap all"),
        (lambda: versus(a=1, b=torch.tensor(math.nan)), "b=nan"),
        (lambda: versus(high=1, low=0), "rename the arm"),
        (lambda: versus(a=runs(TABLE), b=runs([1, 2])), "on 2 and on 1 tasks"),
        (lambda: claim("c", median=above(0), seeds=[0, 1]), "--claims-first-seed"),
        (lambda: claim("c", median=above(0), seeds=(5, 3)), "fewest, most"),
        (lambda: claim("c", median=above(0), seeds=0), "whole number"),
        (lambda: claim("c", median=above(0), seeds=9, max_seeds=9), "one of them"),
        (lambda: claim("c", median=above(0), iqm=above(0)), "median= and iqm="),
        (lambda: claim("c", quantile=above(0)), "takes .q, region."),
        (lambda: claim("c", quantile=(10, above(0))), "between 0 and 1"),
        (lambda: claim("c", wins=above(0)), "wins=above.0.5"),
        (lambda: claim("c", seeds=3), "@measure"),
        (lambda: measure("m", seeds=(3, 5)), "measure 'm': seeds="),
        (lambda: measure("m", better="max"), '"higher" or "lower"'),
    ],
    ids=lambda said: said if isinstance(said, str) else "",
)
def test_bad_input_is_refused_with_its_cause_and_remedy(make, said):
    with pytest.raises(ClaimsError, match=said):
        make()


def test_bounds_are_those_of_each_arm():
    declared = claim("c", mean=above(0), bounds=(0, 1)).args[0]
    assert observation_of(versus(a=0, b=1), declared, 0).value == -1
    with pytest.raises(ClaimsError, match="for each arm"):
        observation_of(versus(a=92, b=91.5), declared, 0)


def test_a_diverged_score_is_too_large_for_a_mean_but_not_for_a_median():
    largest = np.nan_to_num(math.inf)
    assert observation_of(largest, claim("c", median=above(0)).args[0], 0).value == largest
    with pytest.raises(ClaimsError, match="diverged"):
        observation_of(largest, measure("m").args[0], 0)


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from("\\xu0e")))
def test_an_id_is_read_back_as_it_was_typed(text):
    assert as_typed(text.encode("unicode_escape").decode()) == text


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("no file /lab/paper/data/a.csv", "no file data/a.csv"),
        ("no file '/home/ada/my runs/a.csv'", "no file '…/a.csv'"),
        (r"no file C:\Users\ada\a.csv", "no file …/a.csv"),
        ("403 for https://ada:pw@example.org/a?token=t", "403 for https://example.org/a"),
        ("assert <Net at 0x7f00> == 1 / 2 or 3/4", "assert <Net> == 1 / 2 or 3/4"),
    ],
)
def test_a_recorded_message_holds_nothing_of_this_machine(text, kept):
    assert for_record(text, Path("/lab/paper")) == kept
