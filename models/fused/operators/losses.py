"""Losses, whose decompositions are slow to load. Reductions 0, 1, 2 are none, mean and sum."""

from typing import Any

from models.fused.graph import (
    View,
    apply,
    literal,
)
from models.fused.operators.indexing import one_hot
from models.fused.operators.reductions import mean, total
from models.fused.operators.rules import (
    exp,
    maximum,
    ne,
    rule,
    where,
)


def _class_weights(x: View, target: View, weight: View | None, ignored: int) -> View:
    counted = ne(target, ignored)
    chosen = one_hot(target * counted, x.shape[-1]) * counted.reshape((*target.shape, 1))
    return chosen * (weight or 1)


@rule("nll_loss_forward")
def _nll(x: View, target: View, weight: View | None, reduction: int, ignored: int) -> Any:
    weights = _class_weights(x, target, weight, ignored)
    losses, mass = -total(where(weights, weights * x, 0), -1), total(weights)
    return [losses, total(losses) / mass, total(losses)][reduction], mass if reduction else literal(
        0
    )


@rule("nll_loss_backward")
def _nll_backward(
    grad: View, x: View, target: View, weight: View | None, reduction: int, ignored: int, mass: View
) -> View:
    grad = [grad.reshape((*grad.shape, 1)), grad / mass, grad][reduction]
    return -grad * _class_weights(x, target, weight, ignored)


@rule("binary_cross_entropy_with_logits")
def _binary(
    x: View, y: View, weight: View | None = None, positive: View | None = None, reduction: int = 1
) -> View:
    softplus = maximum(-x, 0) + apply("log1p", exp(-apply("abs", x)))
    losses = ((1 - y) * x + ((positive - 1) * y + 1 if positive else 1) * softplus) * (weight or 1)
    return [losses, mean(losses), total(losses)][reduction]
