"""Train and test one network: `python train.py method=batchnorm data=cancer seed=3`."""

from pathlib import Path
from typing import Any

import hydra
import lightning
import pandas as pd
from hydra.utils import instantiate
from omegaconf import DictConfig


def train(cfg: DictConfig) -> dict[str, Any]:
    lightning.seed_everything(cfg.seed, workers=True)
    data, model, trainer = map(instantiate, (cfg.data.module, cfg.model, cfg.trainer))
    trainer.fit(model, data)
    (scores,) = trainer.test(model, data, verbose=False)
    log = pd.read_csv(Path(trainer.logger.log_dir, "metrics.csv")).dropna(subset="loss")
    return {
        "accuracy": scores["accuracy"],
        "loss": dict(zip(log.epoch + 1, log.loss, strict=True)),
        "checkpoint": trainer.checkpoint_callback.best_model_path,
    }


@hydra.main(config_path="configs", config_name="config", version_base=None)
def main(cfg: DictConfig) -> None:
    row = {"data": cfg.data.name, "method": cfg.method.name, "depth": cfg.model.depth}
    row |= {"seed": cfg.seed, "accuracy": round(train(cfg)["accuracy"], 4)}
    is_new = not Path(cfg.results).exists()
    pd.DataFrame([row]).to_csv(cfg.results, mode="a", header=is_new, index=False)
    print(row)


if __name__ == "__main__":
    main()
