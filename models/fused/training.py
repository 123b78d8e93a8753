"""Train or evaluate a torch module, one example at a time.

Each step is written once, in torch. It runs as one compiled loop where that gives the same result,
and otherwise as it stands, with a warning that says why and at what cost.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from models.fused.compiling import compile_step
from models.fused.errors import NotFusable
from models.fused.program import Array, Dataset, Example, Floats
from models.fused.snapshot import Snapshot
from models.optimisers import SGD, Adam, Optimiser

__all__ = ["SGD", "Adam", "NotFusable", "evaluate", "fit", "fit_eagerly", "fit_fused"]

type AnyOptimiser = Optimiser | torch.optim.Optimizer


class _TrainingStep:
    def __init__(self, model: nn.Module, optimiser: AnyOptimiser) -> None:
        self.model, self.weights = model, dict(model.named_parameters())
        self.optimiser = optimiser
        if isinstance(optimiser, Optimiser):
            if unknown := optimiser.decay.keys() - self.weights.keys():
                raise ValueError(
                    f"decay names {sorted(unknown)}, which are not parameters of the model"
                )
            self.memories = {name: optimiser.memory(w) for name, w in self.weights.items()}

    def forward(self, *example: Tensor) -> Tensor:
        loss = self.model(*example)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ValueError(f"{type(self.model).__name__} must return one number, its loss")
        return loss

    def compute(self, *example: Tensor) -> list[Tensor | None]:
        for weight in self.weights.values():
            weight.grad = None
        self.forward(*example).backward()  # type: ignore[no-untyped-call]
        return [weight.grad for weight in self.weights.values()]

    def update(self) -> None:
        if isinstance(self.optimiser, Optimiser):
            self.optimiser.step(self.weights, self.memories)
        else:
            self.optimiser.step()


class _EvaluationStep:
    def __init__(self, model: nn.Module) -> None:
        self.model = model

    def forward(self, *example: Tensor) -> Tensor:
        output: Tensor = self.model(*example)
        return output

    def compute(self, *example: Tensor) -> list[Tensor]:
        return [self.forward(*example)]

    def update(self) -> None:
        pass


@contextmanager
def _one_thread() -> Iterator[None]:
    """On tensors this small, torch's other threads would only spin."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


class _Run:
    """Steps through the examples. Compiled and eager steps can follow each other."""

    def __init__(
        self, step: _TrainingStep | _EvaluationStep, examples: Sequence[Example], passes: int
    ) -> None:
        self.step, self.examples = step, [tuple(map(np.asarray, each)) for each in examples]
        self.order = np.tile(np.arange(len(examples)), passes)
        """The examples that are still to come."""
        self.outputs: list[Array] | None = [] if isinstance(step, _EvaluationStep) else None

    def eagerly(self, count: int | None = None) -> None:
        for number in self.order[:count]:
            results = self.step.compute(*map(torch.tensor, self.examples[number]))
            self.step.update()
            self.order = self.order[1:]
            if self.outputs is not None and results[0] is not None:
                self.outputs.append(results[0].detach().numpy().copy())

    @_one_thread()
    def fused(self) -> None:
        """Raises NotFusable, with the steps that are left still in `order`."""
        data = Dataset(self.examples)
        snapshot, dtype = self._settle()
        if snapshot is None:
            return
        program = compile_step(self.step, data, snapshot, int(self.order[0]))
        outputs: list[Floats] | None = None if self.outputs is None else []
        program.load_state()
        program.run(self.order, keep=outputs)
        program.save_state()
        if self.outputs is not None and outputs is not None:
            self.outputs += [each.astype(dtype) for each in outputs]

    def _settle(self) -> tuple[Snapshot | None, type]:
        """A snapshot that a step leaves as it is. A first step that sets things up is kept."""
        changed = None
        for _ in range(2):
            if not len(self.order):
                return None, np.float32
            order, before = self.order, Snapshot(self.step)
            self.eagerly(1)
            if not (changed := Snapshot(self.step).change_since(before)):
                self.order = order
                before.restore_tensors()
                return before, self.outputs.pop().dtype.type if self.outputs else np.float32
        raise NotFusable(f"each step changes `{changed}`; state that is kept in a tensor compiles")

    def either_way(self) -> None:
        try:
            return self.fused()
        except NotFusable as error:
            reason = str(error)
        left, start = len(self.order), time.perf_counter()
        self.eagerly(10)
        each = (time.perf_counter() - start) / max(1, left - len(self.order))
        warnings.warn(
            f"{type(self.step.model).__name__} runs eagerly, since {reason}. That takes about "
            f"{float(f'{each * left:.1g}'):g} s for {left:,} steps, some hundred times as long.",
            RuntimeWarning,
            stacklevel=4,
        )
        return self.eagerly()


def _train(
    how: Callable[[_Run], None],
    model: nn.Module,
    examples: Sequence[Example],
    optimiser: AnyOptimiser,
) -> None:
    if not len(examples):
        raise ValueError("There are no examples to train on")
    passes = optimiser.passes if isinstance(optimiser, Optimiser) else 1
    with torch.enable_grad():
        how(_Run(_TrainingStep(model, optimiser), examples, passes))
    model.zero_grad()


def fit(model: nn.Module, examples: Sequence[Example], optimiser: AnyOptimiser) -> None:
    """Minimise `model(*example)` in place, with one step per example, in order.

    An optimiser of `torch.optim` makes one pass, without clipping.
    """
    _train(_Run.either_way, model, examples, optimiser)


def fit_eagerly(model: nn.Module, examples: Sequence[Example], optimiser: AnyOptimiser) -> None:
    """`fit`, without compiling."""
    _train(_Run.eagerly, model, examples, optimiser)


def fit_fused(model: nn.Module, examples: Sequence[Example], optimiser: AnyOptimiser) -> None:
    """`fit`, but raises NotFusable if it cannot be compiled, after two steps at most."""
    _train(_Run.fused, model, examples, optimiser)


def evaluate(model: nn.Module, examples: Sequence[Example]) -> list[Array]:
    """`model(*example)` for each example, in evaluation mode."""
    run = _Run(_EvaluationStep(model), examples, passes=1)
    if len(examples):
        with _evaluation_mode(model), torch.no_grad():
            run.either_way()
    return run.outputs or []


@contextmanager
def _evaluation_mode(model: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode
