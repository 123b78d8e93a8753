"""Writing a figure's file. Matplotlib is imported only if it has to be drawn."""

from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.writeup import outputs
from pytest_claims.writeup.figures import Figure, is_drawn


def save_figure(figure: Figure, path: Path) -> list[str]:
    """Draw a figure unless `path` holds it, and give what matplotlib warned of."""
    if figure.is_in(path):
        return []
    if path.exists() and not is_drawn(path):
        raise ClaimsError(f"{path} is not from pytest-claims, and would be lost: move it")
    try:
        from pytest_claims.writeup import drawing
    except ModuleNotFoundError as error:
        raise ClaimsError(
            f"figures need {error.name}: install matplotlib, or this package's extra `figures`"
        ) from None
    image, warned = drawing.draw(figure)
    outputs.save(path, image)
    return [f"{path}: {warning}" for warning in warned]
