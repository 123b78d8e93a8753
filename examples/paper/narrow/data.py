import lightning
import torch
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader, TensorDataset


class Tabular(lightning.LightningDataModule):
    """A random half of the rows to train on and half to test on, standardised by the first."""

    def __init__(self, dataset: tuple[NDArray, NDArray], batch_size: int, num_workers: int) -> None:
        super().__init__()
        self.batch_size, self.num_workers = batch_size, num_workers
        x, test_x, y, test_y = train_test_split(*dataset, test_size=0.5, stratify=dataset[1])
        scaler = StandardScaler().fit(x)
        self.train, self.test = (
            TensorDataset(torch.tensor(scaler.transform(rows)).float(), torch.tensor(labels))
            for rows, labels in [(x, y), (test_x, test_y)]
        )

    def train_dataloader(self) -> DataLoader:
        return DataLoader(
            self.train,
            self.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
        )

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.test, len(self.test))
