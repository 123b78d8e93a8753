"""On scikit-learn's bundled digits, a forest beats one tree."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from pytest_claims import above, claim, seeded

TREES = 30


@seeded
def accuracy(seed, model):
    """The model draws from NumPy's global generator, which the plugin seeds."""
    x, test_x, y, test_y = train_test_split(*load_digits(return_X_y=True), random_state=seed)
    return model.fit(x, y).score(test_x, test_y)


@claim("forest.accuracy", median=above(0.85))
def test_accuracy(seed):
    """A random forest reads over 85% of unseen digits."""
    return accuracy(seed, RandomForestClassifier(TREES))


@claim("forest.beats-tree", median=above(0))
def test_beats_tree(seed):
    """A forest reads digits better than one tree does, on the same split."""
    return accuracy(seed, RandomForestClassifier(TREES)) - accuracy(seed, DecisionTreeClassifier())
