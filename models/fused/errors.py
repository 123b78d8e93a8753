"""The reason why a model cannot be compiled."""


class NotFusable(Exception):
    """The model has to run eagerly; the message says why."""
