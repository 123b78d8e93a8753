import hydra
import pandas as pd
import pytest

from pytest_claims import above, claim, measure, output_dir, record, runs, seeded, versus

PAIRED = {"mean": above(0), "normal": True, "seeds": 5}


@seeded
def run(seed, method, data="digits"):
    from train import train  # here, so that a run which trains nothing does not load Lightning

    overrides = [f"seed={seed}", f"method={method}", f"data={data}", f"output_dir='{output_dir()}'"]
    with hydra.initialize("configs", version_base=None):
        return train(hydra.compose("config", overrides))


@pytest.mark.parametrize("data", ["digits", "cancer"])
@pytest.mark.parametrize("method", ["plain", "batchnorm", "rmsnorm"])
@measure("accuracy", seeds=5, better="higher")
def test_accuracy(seed, method, data):
    record(loss=run(seed, method, data)["loss"])
    return run(seed, method, data)["accuracy"]


@claim("beats-plain", **PAIRED)
def test_beats_plain(seed):
    """On the digits, RMSNorm is more accurate than no normalisation."""
    return versus(rms=run(seed, "rmsnorm")["accuracy"], plain=run(seed, "plain")["accuracy"])


@claim("beats-batch.digits", **PAIRED, expect="refuted", because="it is a point behind")
def test_beats_batch_on_digits(seed):
    """On the digits, RMSNorm is more accurate than BatchNorm."""
    return versus(rms=run(seed, "rmsnorm")["accuracy"], batch=run(seed, "batchnorm")["accuracy"])


@claim("beats-batch.cancer", **PAIRED, expect="inconclusive")
def test_beats_batch_on_cancer(seed):
    """On the cancer data, RMSNorm is more accurate than BatchNorm."""
    rms, batch = (run(seed, method, "cancer")["accuracy"] for method in ("rmsnorm", "batchnorm"))
    return versus(rms=rms, batch=batch)


@claim("beats-linear", shift=above(0))
def test_beats_linear():
    """On the digits, the RMSNorm network beats earlier runs of a linear classifier."""
    ours = [run(seed, "rmsnorm")["accuracy"] for seed in range(5)]
    return versus(rms=runs(ours), linear=runs(pd.read_csv("linear.csv").accuracy))
