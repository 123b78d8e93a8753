"""Whatever is done to a torch module, `fit` trains what autograd would."""

import copy
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.variants import VARIANTS
from models.encoder.data import pairs
from models.encoder.networks import Architecture, Network
from models.fused.operators import RULES
from models.fused.training import SGD, Adam, evaluate, fit, fit_eagerly, fit_fused

pytestmark = pytest.mark.filterwarnings("error")  # such as that a model runs eagerly

SCHEDULE = SGD(rate=0.1, clip=2, passes=2, decay={"W": 0.1})
EXAMPLES = [pair for pair in pairs(np.random.default_rng(1), 40) if len(pair[0]) in (2, 4)][:5]
WIDTH = 6
calls = 0
rng = np.random.default_rng(0)


def build():
    sizes = {"embedding": WIDTH, "encoder_width": WIDTH, "decoder_width": WIDTH}
    return Network(np.random.default_rng(0), Architecture(kind="attention", **sizes))


def with_layer(forward):
    """An edit that puts `forward(self, x)` in a layer of its own, on top of the encoder."""

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.W = nn.Parameter(torch.linspace(-1, 1, WIDTH**2).reshape(WIDTH, WIDTH))
            self.calls, self.rng = 0, np.random.default_rng(0)
            self.register_buffer("clock", torch.zeros(()))

    Layer.forward = forward
    return lambda network: network.encoder.layers.append(Layer())


def with_penalty(weight):
    def forward(network, source, target):
        loss = Network.forward(network, source, target)
        grads = torch.autograd.grad(loss, list(network.parameters()), create_graph=True)
        return loss + weight * sum(grad.square().sum() for grad in grads)

    return lambda network: setattr(network, "forward", forward.__get__(network))


def counting(self, x):
    self.calls += 1
    return x @ self.W if self.calls > 6 else x


def counting_globally(self, x):
    global calls
    calls += 1
    return x @ self.W if calls > 6 else x


def counting_rarely(self, x):
    global calls
    calls += len(x) != len(EXAMPLES[0][0])
    return x * (1 + calls)


def counting_in_a_tensor(self, x):
    self.clock += 1
    return x * self.clock.clone().cos()


def keeping(self, x):
    self.kept = x.detach().mean(0) + getattr(self, "kept", 0)
    return x + self.kept


def without_gradient(self, x):
    with torch.no_grad():
        return x @ self.W


def clamping(self, x):
    self.W.data.clamp_(-0.1, 0.1)
    return x @ self.W


class ReversedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


class GradientInNumPy(ReversedGradient):
    @staticmethod
    def backward(ctx, grad):
        return torch.from_numpy(-grad.numpy())


def with_iterator(make):
    def edit(network):
        numbers = make()
        with_layer(lambda self, x: x / next(numbers))(network)

    return edit


def share_storage(network):
    network.decoder.W2 = nn.Parameter(network.decoder.W1.data)


def appending(make):
    return lambda network: network.encoder.layers.append(make())


FUSED = {
    **{name: edit for name, edit in VARIANTS.items() if "dropout" not in name},
    "frozen": lambda network: network.encoder.requires_grad_(False),
    "shared weights": lambda network: setattr(network.decoder, "W2", network.decoder.W1),
    "batch norm": appending(lambda: nn.BatchNorm1d(WIDTH, eps=0.1)),
    "transformer": appending(lambda: nn.TransformerEncoderLayer(WIDTH, 2, 8, dropout=0)),
    "weight norm": appending(lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 6))),
    "branch on the length": with_layer(lambda self, x: x @ self.W if len(x) > 2 else x),
    "edits its weight": with_layer(clamping),
    "custom gradient": with_layer(lambda self, x: ReversedGradient.apply(x)),
    "counter in a tensor": with_layer(counting_in_a_tensor),
    "no_grad": with_layer(without_gradient),
    "gradient hook": lambda network: network.W.register_hook(lambda grad: 0 * grad),
    "gradient penalty": with_penalty(1.0),
}
EAGER = {
    "counter": (with_layer(counting), "changes `calls`"),
    "global counter": (with_layer(counting_globally), "changes `calls`"),
    "counter of some lengths": (with_layer(counting_rarely), "changes `calls`"),
    "iterator": (with_iterator(lambda: iter(range(1, 99))), "`numbers`"),
    "generator": (with_iterator(lambda: (n for n in range(1, 99))), "`numbers` could change"),
    "own generator": (with_layer(lambda self, x: x * self.rng.random()), "changes `rng`"),
    "global generator": (with_layer(lambda self, x: x * rng.random()), "changes `rng`"),
    "random": (with_layer(lambda self, x: x * random.random()), "changes `random`"),
    "numpy.random": (with_layer(lambda self, x: x * np.random.random()), "`numpy.random`"),
    "kept output": (with_layer(keeping), "changes `kept`"),
    "branch on data": (with_layer(lambda self, x: x if x.sum() > 9 else -x), "a tensor's value"),
    "list": (with_layer(lambda self, x: x * x.tolist()[0][0]), "through tolist"),
    "gradient in NumPy": (with_layer(lambda self, x: GradientInNumPy.apply(x)), "differs"),
    "unknown operator": (with_layer(lambda self, x: x @ self.W.matrix_exp()), "matrix_exp"),
    "float64": (with_layer(lambda self, x: -x.double().float()), "float64"),
    "shared storage": (share_storage, "share their storage"),
}


def trained(edit, train, optimiser=SCHEDULE):
    global calls, rng
    calls, rng = 0, np.random.default_rng(0)
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    network = build()
    edit(network)
    train(network, EXAMPLES, optimiser)
    return network


def unedited(network):
    pass


def assert_same(ours, theirs, **tolerances):
    tolerances = {"atol": 1e-4, "rtol": 1e-4} | tolerances
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), **tolerances)


def assert_trained_as_by_autograd(network, edit):
    assert_same(network, trained(edit, fit_eagerly), atol=2e-5)
    weights = trained(unedited, fit_eagerly).state_dict()
    with pytest.raises(AssertionError):
        torch.testing.assert_close(network.state_dict(), weights, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", FUSED)
def test_an_edit_stays_compiled(name):
    assert_trained_as_by_autograd(trained(FUSED[name], fit_fused), FUSED[name])


@pytest.mark.parametrize("name", EAGER)
def test_what_cannot_be_compiled_trains_eagerly_and_says_why_and_at_what_cost(name):
    edit, reason = EAGER[name]
    with pytest.warns(RuntimeWarning, match=f"runs eagerly, since .*{reason}.* s for .* steps"):
        network = trained(edit, fit)
    assert_trained_as_by_autograd(network, edit)


def test_the_weight_of_a_gradient_penalty_matters():
    free, penalised = (trained(with_penalty(weight), fit_fused) for weight in (0, 1000))
    assert_same(free, trained(unedited, fit_fused))
    assert (free.W - penalised.W).abs().max() > 0.01


def test_a_wrong_translation_is_caught_by_the_check(monkeypatch):
    monkeypatch.setitem(RULES, "cos", RULES["sin"])
    edit = with_layer(lambda self, x: x.cos())
    with pytest.warns(RuntimeWarning, match="differs from torch's"):
        network = trained(edit, fit)
    assert_trained_as_by_autograd(network, edit)


class Tally(nn.Module):
    """Adds up the draws, and their squares. Its weight falls by their sum."""

    def __init__(self, draw):
        super().__init__()
        self.draw, self.w = draw, nn.Parameter(torch.zeros(20))
        self.register_buffer("squares", torch.zeros(20))

    def forward(self, ones):
        drawn = self.draw(ones)
        self.squares += drawn * drawn
        return self.w @ drawn


@pytest.mark.parametrize(
    ("draw", "mean", "square"),
    [
        (nn.Dropout(0.2), 1, 1.25),
        (torch.randn_like, 0, 1),
        (lambda ones: torch.rand(20) * torch.rand(20), 1 / 4, 1 / 9),
        (lambda ones: torch.bernoulli(0.3 * ones), 0.3, 0.3),
        (lambda ones: torch.randint(1, 3, (20,)).float(), 1.5, 2.5),
    ],
)
def test_each_step_draws_its_own_noise_from_torchs_generator(draw, mean, square):
    def tally(seed):
        torch.manual_seed(seed)
        fit_fused(model := Tally(draw), [(np.ones(20, np.float32),)], SGD(rate=1, passes=10_000))
        return np.array([-model.w.detach().numpy(), model.squares.numpy()]) / 10_000

    np.testing.assert_allclose(tally(0), [[mean] * 20, [square] * 20], atol=0.06)
    assert tally(0).tolist() == tally(0).tolist() != tally(1).tolist()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SGD(rate=0.1, passes=1, momentum=0.9), lambda w: torch.optim.SGD(w, 0.1, momentum=0.9)),
        (Adam(rate=0.01, passes=1, eps=1e-4), lambda w: torch.optim.Adam(w, 0.01, eps=1e-4)),
        (None, lambda w: torch.optim.AdamW(w, 0.01, eps=1e-4)),
        (None, lambda w: torch.optim.RMSprop(w, eps=1e-3)),
    ],
)
def test_optimisers_compile_and_agree_with_torchs_own(ours, theirs):
    expected, network = build(), build()
    optimiser = theirs(expected.parameters())
    for pair in EXAMPLES:
        optimiser.zero_grad()
        expected(*map(torch.tensor, pair)).backward()
        optimiser.step()
    fit_fused(network, EXAMPLES, theirs(network.parameters()))
    assert_same(network, expected)
    if ours:
        assert_same(trained(unedited, fit_fused, ours), expected)


def test_a_changed_optimiser_or_clipping_is_what_both_ways_use():
    class ClippedByValue(SGD):
        def direction(self, g, memory):
            return g.clamp(-0.01, 0.01)

    fused, eager = (
        trained(unedited, way, ClippedByValue(rate=1, passes=1)) for way in (fit_fused, fit_eagerly)
    )
    assert_same(fused, eager)
    assert 0.02 < (fused.W - build().W).abs().max() < 0.0501


def test_a_weight_that_the_loss_never_reaches_does_not_decay():
    network = build()
    with_layer(lambda self, x: x)(network)
    before = network.encoder.layers[1].W.clone()
    fit_fused(network, EXAMPLES, SGD(rate=0.1, passes=1, decay={"encoder.layers.1.W": 1}))
    assert torch.equal(network.encoder.layers[1].W, before)


@pytest.mark.parametrize("kind", ["plain", "attention"])
@pytest.mark.parametrize(("width", "layers"), [(1, 1), (13, 2), (32, 1)])
def test_the_studies_networks_agree_with_autograd(kind, width, layers):
    sizes = {"encoder_width": width, "encoder_layers": layers, "decoder_layers": layers}
    fused = Network(np.random.default_rng(0), Architecture(kind=kind, decoder_width=width, **sizes))
    eager, examples = copy.deepcopy(fused), pairs(np.random.default_rng(0), 3)
    fit_fused(fused, examples, SCHEDULE)
    fit_eagerly(eager, examples, SCHEDULE)
    assert_same(fused, eager)


def test_evaluate_gives_each_example_its_own_result_in_evaluation_mode():
    encoder = build().encoder
    expected = [encoder(torch.tensor(source)).detach().numpy() for source, _ in EXAMPLES]
    encoder.layers.append(nn.Dropout(0.5))
    results = evaluate(encoder, [pair[:1] for pair in EXAMPLES])
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-6)
    assert encoder.training


def test_one_long_run_equals_its_steps_one_by_one():
    """Nothing that a step leaves in memory reaches a later one, to the last bit."""
    whole, stepwise = build(), build()
    fit(whole, EXAMPLES * 2, SGD(rate=0.1, clip=5, passes=1))
    for pair in EXAMPLES * 2:
        fit(stepwise, [pair], SGD(rate=0.1, clip=5, passes=1))
    assert_same(whole, stepwise, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("examples", "sgd", "message"),
    [
        ([], SCHEDULE, "no examples"),
        (EXAMPLES, SGD(rate=1, passes=1, decay={"V": 1}), r"\['V'\], which are not parameters"),
    ],
)
def test_bad_settings_are_refused_before_any_step(examples, sgd, message):
    network = build()
    with pytest.raises(ValueError, match=message):
        fit(network, examples, sgd)
    assert_same(network, build(), atol=0, rtol=0)


@pytest.mark.parametrize("bad", [([9, 4], [0, 4]), ([0, 4], [-1, 4])])
def test_a_token_out_of_range_raises_torchs_error_wherever_it_stands(bad):
    with pytest.warns(RuntimeWarning, match="out of range"), pytest.raises(IndexError):
        fit(build(), [*EXAMPLES * 4, tuple(map(np.array, bad)), *EXAMPLES], SCHEDULE)


def test_an_argument_out_of_range_raises_torchs_error_in_a_later_step():
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return nn.functional.binary_cross_entropy(self.scale * x, torch.ones(2))

    examples = [(np.full(2, value, np.float32),) for value in [0.5] * 20 + [2, 0.5]]
    with (
        pytest.warns(RuntimeWarning, match="out of range"),
        pytest.raises(RuntimeError, match="between 0 and 1"),
    ):
        fit(Classifier(), examples, SGD(rate=0.001, passes=1))


def test_a_model_must_return_a_loss():
    with pytest.raises(ValueError, match="must return one number"):
        fit(build().encoder, [pair[:1] for pair in EXAMPLES], SGD(rate=1, passes=1))


def test_the_manuals_example_trains_a_torch_layer():
    manual = (Path(__file__).parents[2] / "docs" / "studies.md").read_text(encoding="utf-8")
    [example] = (each for each in manual.split("```python")[1:] if "TorchLSTM" in each)
    torch.manual_seed(0)
    exec(example.split("```")[0], names := {})
    torch.manual_seed(0)
    assert not torch.equal(names["network"].encoder.layers[0].bias_hh_l0, nn.LSTM(4, 32).bias_hh_l0)
