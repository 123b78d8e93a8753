import spirals
from torch import nn

from pytest_claims import above, claim, seeded


@seeded
def accuracy(seed, activation):
    return spirals.accuracy(activation)  # torch's global generator is seeded by the plugin


@claim("spirals.accuracy", mean=above(0.6), bounds=(0, 1))
def test_accuracy(seed):
    """The network tells the spirals apart, on average."""
    return accuracy(seed, nn.ReLU)


@claim("spirals.needs-relu", median=above(0.05))
def test_needs_relu(seed):
    """Without its activations the network loses over five points."""
    return accuracy(seed, nn.ReLU) - accuracy(seed, nn.Identity)
