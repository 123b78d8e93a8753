from pytest_claims import above, below, claim


@claim("cubic.error", median=below(0.2))
def test_error(cubic_error):
    """A cubic follows the sine to within 0.2."""
    return cubic_error


@claim("cubic.beats-line", rate=above(0.9))
def test_beats_line(cubic_error, line_error):
    """A cubic fits better than a line in over 90% of seeds."""
    assert cubic_error < line_error
