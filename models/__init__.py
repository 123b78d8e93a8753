"""The data, torch models, training and probes of the two studies."""
