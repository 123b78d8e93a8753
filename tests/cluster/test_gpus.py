"""`@seeded(gpus=N)`, with devices that exist only as names in `CUDA_VISIBLE_DEVICES`."""

import pytest

CLAIMS = """
    @seeded(gpus={gpus}, ignore=[BOARD])
    def train(seed, k):
        tally("on", devices := os.environ["CUDA_VISIBLE_DEVICES"])
        hold("on")
        tally("off", devices)
        return k

    @pytest.mark.parametrize("k", range(3))
    @measure("c", seeds=1)
    def test_c(seed, k):
        return train(seed, k)
"""


@pytest.fixture(autouse=True)
def _own_locks(lab, tmp_path):
    lab.env["TMPDIR"] = str(tmp_path)


def assert_never_shared(lab):
    busy, lines = set(), (lab.root / "calls.txt").read_text().splitlines()
    for event, devices in map(str.split, lines):
        assert busy.isdisjoint(devices.split(",")) == (event == "on")
        busy ^= set(devices.split(","))
    assert len(lines) == 6


def test_xdist_workers_get_devices_of_their_own_and_wait_when_none_is_free(lab):
    lab.claims(CLAIMS.format(gpus=2))
    lab.write("conftest.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '4,5,GPU-a,7,8'")
    process = lab.launch("-n3", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert lab.says(process, "waiting for a free GPU")
    started = lab.wait_for(r"on (.+)\non (.+)\n\Z").groups()
    lab.release("on")
    assert lab.finish(process).values == {f"c[{k}]": [k] for k in range(3)}
    assert {device for each in started for device in each.split(",")} < {*"4578", "GPU-a"}
    assert [each.count(",") for each in started] == [1, 1]
    assert_never_shared(lab)
    assert "computed: nothing" in lab.run(env={"CUDA_VISIBLE_DEVICES": ""}).out


def test_a_worker_hands_out_its_own_devices_and_one_without_any_is_passed_over(lab, cluster):
    lab.claims(CLAIMS.format(gpus=1))
    lab.edit("test_it.py", '@pytest.mark.parametrize("k", range(3))', "")
    lab.edit("test_it.py", "test_c(seed, k)", "test_c(seed)")
    lab.edit("test_it.py", "return train(seed, k)", "return sum(train(seed, k) for k in range(3))")
    cluster.add_workers({"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "2,3"}, threads=3)
    process = lab.launch(cluster.option, env={"CUDA_VISIBLE_DEVICES": "0"})
    started = lab.wait_for(r"on (.+)\non (.+)\n").groups()
    lab.release("on")
    assert (lab.finish(process).values, sorted(started)) == ({"c": [3]}, ["2", "3"])
    assert_never_shared(lab)


def test_the_last_device_goes_to_the_call_that_its_holder_waits_for(lab):
    lab.claims("""
        @seeded(gpus=1, ignore=[BOARD])
        def train(seed):
            tally("train", os.environ["CUDA_VISIBLE_DEVICES"])
            return 1

        @seeded(gpus=1, ignore=[BOARD])
        def score(seed):
            tally("score")
            hold("score")
            return train(seed) + 1

        @measure("scored", seeds=1)
        def test_scored(seed):
            return score(seed)

        @measure("trained", seeds=1)
        def test_trained(seed):
            return train(seed)
    """)
    lab.env["CUDA_VISIBLE_DEVICES"] = "6"
    outer = lab.start("pytest", "-k", "scored")
    lab.wait_for("score")
    inner = lab.start("pytest", "-k", "trained")
    assert lab.says(inner, "waiting for a free GPU")
    lab.release("score")
    assert [lab.finish(each).status for each in (outer, inner)] == [0, 0]
    assert lab.calls() == ["score", "train 6"]


def test_asking_for_more_than_there_are_is_an_error(lab):
    lab.claims(CLAIMS.format(gpus=2))
    run = lab.run(env={"CUDA_VISIBLE_DEVICES": "0,-1,1"})
    assert set(run.verdicts.values()) == {"error"}
    assert "train() asks for gpus=2, and this machine shows 1" in run.out
