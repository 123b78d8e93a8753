"""Training that starts its own program again, once for each further rank."""

import pytest

LAUNCH = """
    import __main__, subprocess, sys
    import settings

    @seeded
    def pretrain(seed):
        tally("pretrain")
        return random.random()

    @seeded
    def train(seed, width):
        state = [seed, width, settings.RATE, pretrain(seed), random.random()]
        if "RANK" in os.environ:
            state.append(Path("shard.txt").read_text())
            (output_dir() / "begun").touch()
            time.sleep(0.5)
            (output_dir() / "rank 1").write_text(repr(state))
            return None
        command = [sys.executable, "-m", __main__.__spec__.name]
        subprocess.Popen(command, env=os.environ | {"RANK": "1"})
        while not (output_dir() / "begun").exists():
            time.sleep(0.02)
        return state, output_dir() / "rank 1"

    @measure("c", seeds=2)
    def test_c(seed, monkeypatch):
        monkeypatch.setattr(settings, "RATE", 2)
        first, second = train(seed, 8)
        assert second.read_text() == repr([*first, Path("shard.txt").read_text()])
        return first[2]
"""


@pytest.mark.parametrize("observer", ["kernel", "python"])
def test_another_rank_makes_the_same_call_to_its_end_and_is_observed(project, observer):
    project.write("settings.py", "RATE = 1")
    project.write("shard.txt", "a")
    project.claims(LAUNCH)
    option = f"--claims-observer={observer}"
    assert project.run(option).values == {"c": [2, 2]}
    assert project.calls() == ["pretrain"] * 2
    project.write("shard.txt", "b")
    run = project.run(option)
    assert (run.status, "train × 2" in run.computed) == (0, True)


def test_lightnings_ddp_gives_what_the_script_gives(project):
    project.write("net.py", """
        import lightning, torch
        from torch.utils.data import DataLoader

        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(4, 1)

            def training_step(self, batch):
                return self.layer(batch).pow(2).mean()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        def fit(seed):
            lightning.seed_everything(seed)
            trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, barebones=True)
            trainer.fit(net := Net(), DataLoader(torch.randn(32, 4), 4))
            return net.layer.weight.sum().item()

        if __name__ == "__main__":
            print(f"weight {fit(1)!r};", flush=True)
    """)  # fmt: skip
    project.claims("""
        @seeded
        def train(seed):
            import net
            return net.fit(seed)

        @measure("c", seeds=1)
        def test_c(seed):
            return train(seed + 1)
    """)
    [weight] = project.run().values["c"]
    assert f"weight {weight!r};" in project.command("python", "net.py").out
    assert project.run().computed == "nothing"
