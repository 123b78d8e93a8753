"""Machine-learning claims as pytest tests, judged across seeds on shared, cached models."""

# Every pytest run imports this package, so each name is imported on first use.
lazy from pytest_claims.compute.seeded import output_dir, seeded
lazy from pytest_claims.declare.marks import claim, measure
lazy from pytest_claims.declare.observations import record
lazy from pytest_claims.declare.regions import above, below, between, near
lazy from pytest_claims.declare.returns import runs, versus
lazy from pytest_claims.declare.sweeps import first_to_reach, trend
lazy from pytest_claims.lock.results import results

__all__ = [
    "above",
    "below",
    "between",
    "claim",
    "first_to_reach",
    "measure",
    "near",
    "output_dir",
    "record",
    "results",
    "runs",
    "seeded",
    "trend",
    "versus",
]
