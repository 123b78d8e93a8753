import lightning
import torch
from hydra.utils import get_class
from torch import Tensor, nn


class Classifier(lightning.LightningModule):
    """`depth` blocks of a linear layer, a normalisation and a ReLU, and then a linear read-out."""

    def __init__(
        self, features: int, classes: int, width: int, depth: int, norm: str, lr: float
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential()
        for _ in range(depth):
            self.layers.extend([nn.Linear(features, width), get_class(norm)(width), nn.ReLU()])
            features = width
        self.layers.append(nn.Linear(features, classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch
        loss = nn.functional.cross_entropy(self(x), y)
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def test_step(self, batch: list[Tensor]) -> None:
        x, y = batch
        self.log("accuracy", (self(x).argmax(dim=1) == y).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)
