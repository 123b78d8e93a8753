"""How the notebook trains and validates a network."""

from models.encoder.data import Purpose, pairs, stream
from models.encoder.networks import Architecture, Network
from models.fused.training import evaluate, fit
from models.optimisers import SGD

TRAINING_PAIRS = 3000
VALIDATION_PAIRS = 50
SCHEDULE = SGD(rate=0.1, clip=5.0, passes=10)


def untrained(seed: int, architecture: Architecture) -> Network:
    return Network(stream(seed, Purpose.WEIGHTS), architecture)


def train(seed: int, architecture: Architecture, task: str, inputs: str) -> Network:
    network = untrained(seed, architecture)
    fit(network, pairs(stream(seed, Purpose.TRAINING), TRAINING_PAIRS, task, inputs), SCHEDULE)
    return network


def validation_loss(seed: int, network: Network, task: str, inputs: str) -> float:
    held_out = pairs(stream(seed, Purpose.VALIDATION), VALIDATION_PAIRS, task, inputs)
    return sum(map(float, evaluate(network, held_out)))
