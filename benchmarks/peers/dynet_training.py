"""DyNet's CPU time, in seconds, for one training step on each example."""

import json
import sys
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import dynet as dy

WARM_UP_STEPS = 100


class DyNetNetwork:
    """As lean as DyNet allows: its own LSTM builder, and attention over all positions at once."""

    def __init__(self, architecture: SimpleNamespace, vocabulary: int) -> None:
        a = self.architecture = architecture
        enc, dec = a.encoder_width, a.decoder_width
        weights = self.weights = dy.ParameterCollection()
        self.embedding = weights.add_lookup_parameters((vocabulary, a.embedding))
        self.encoder = dy.CoupledLSTMBuilder(a.encoder_layers, a.embedding, enc, weights)
        self.decoder = dy.CoupledLSTMBuilder(a.decoder_layers, enc, dec, weights)
        self.W, self.b = map(weights.add_parameters, [(vocabulary, dec), (vocabulary,)])
        if a.kind == "attention":
            shapes = [(enc, enc), (enc, dec), (1, enc)]
            self.W1, self.W2, self.v = map(weights.add_parameters, shapes)

    def loss(self, source: list[int], target: list[int]) -> Any:
        dy.renew_cg()
        outputs = self.encoder.initial_state().transduce([self.embedding[t] for t in source])
        state, x, losses = self.decoder.initial_state(), outputs[-1], []
        attending = self.architecture.kind == "attention"
        if attending:
            states = dy.concatenate_cols(outputs)
            keys = self.W1 * states
            state = state.add_input(dy.zeros(self.architecture.encoder_width))
        for token in target:
            if attending:
                match = dy.tanh(dy.colwise_add(keys, self.W2 * state.output()))
                x = states * dy.softmax(dy.reshape(self.v * match, (len(source),)))
            state = state.add_input(x)
            logits = dy.affine_transform([self.b, self.W, state.output()])
            losses.append(dy.pickneglogsoftmax(logits, token))
        return dy.esum(losses)

    def train(self, examples: Sequence[tuple[list[int], list[int]]]) -> None:
        trainer = dy.SimpleSGDTrainer(self.weights)  # its defaults are the protocol's
        for source, target in examples:
            loss = self.loss(source, target)
            loss.value()
            loss.backward()
            trainer.update()


def time_training(architecture: dict[str, Any], vocabulary: int, examples: list[Any]) -> float:
    network = DyNetNetwork(SimpleNamespace(**architecture), vocabulary)
    network.train(examples[:WARM_UP_STEPS])  # so that no page fault of DyNet's pools is timed
    start = time.process_time()
    network.train(examples)
    return time.process_time() - start


if __name__ == "__main__":
    print(json.dumps(time_training(**json.load(sys.stdin))))
