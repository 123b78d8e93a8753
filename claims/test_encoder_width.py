"""How wide must the attention network be to reverse a string? It depends on the strings."""

import pytest

from pytest_claims import above, below, claim, first_to_reach, record, trend

SOURCE = "Tal Baumel, What Did The Encoder Learn? (2017)"


@pytest.mark.parametrize("inputs", ["uniform", "alternating"])
@claim("width.loss-falls", median=below(-0.5), source=SOURCE)
def test_loss_falls(sweep, inputs):
    """Validation loss falls with width: their rank correlation is below −0.5."""
    losses = sweep(inputs)
    record(loss=losses)
    return trend(losses)


def width_needed(losses):
    """The first width with under a quarter of width 1's loss, or else the next one untried."""
    return min(first_to_reach(losses, below(losses[1] / 4)), max(losses) + 1)


@claim("width.simple-needs-less", median=above(0), source=SOURCE)
def test_simple_needs_less(sweep):
    """Alternating input gets under a quarter of its width-1 loss at a smaller width than uniform.

    Uniform input sometimes never does. It then counts as needing 32, which understates the gap.
    """
    uniform, alternating = width_needed(sweep("uniform")), width_needed(sweep("alternating"))
    record(uniform=uniform, alternating=alternating)
    return uniform - alternating


@claim("width.encoder-alone", median=above(0))
def test_encoder_alone(loss):
    """With the decoder held at width 31, an encoder of width 31 beats one of width 4.

    The sweep widens both together, so alone it cannot say that the encoder's width matters.
    """
    narrow, wide = loss("uniform", 4, 31), loss("uniform", 31, 31)
    record(narrow=narrow, wide=wide)
    return narrow - wide
