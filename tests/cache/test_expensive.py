"""Keeping results that cost a lot: across a change, in another checkout, and in a notebook."""

import gzip
import io
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from pytest_claims.cache import pickling
from pytest_claims.cache.plain_data import NotPlain, check_plain

MODEL = """
    import numpy as np
    from pytest_claims import output_dir, seeded
    from tally import tally
    RATE = 1

    class Model: ...

    @seeded
    def train(seed, width=8):
        tally(seed)
        (checkpoint := output_dir() / "model").write_text(f"weights {seed}")
        return {"score": np.float64(RATE + seed), "curve": np.ones(3), "checkpoint": checkpoint}
"""


@pytest.fixture
def trained(project):
    project.write("model.py", MODEL)
    project.claims("""
        from model import train

        @measure("score", seeds=2)
        def test_score(seed):
            assert train(seed)["checkpoint"].read_text() == f"weights {seed}"
            return train(seed)["score"]
    """)
    assert project.run("--claims-update").computed == "train × 2"
    project.calls()
    return project


def cache(project, *arguments):
    return project.command("pytest-claims", "cache", *arguments)


def second_checkout(project, tmp_path):
    ignored = shutil.ignore_patterns(".claims_cache")
    project.root = Path(shutil.copytree(project.root, tmp_path / "co author", ignore=ignored))


def test_an_accepted_change_keeps_results_and_the_record_says_so(trained):
    assert cache(trained, "accept", "model.py").status == 2
    trained.edit("model.py", "tally(seed)", "tally(seed, 'faster')")
    assert "for 2 entries" in cache(trained, "accept", "model.py").out
    run = trained.run("--claims-update")
    assert (run.computed, run.claims["score"]["provenance"]["accepted"]) == (
        "nothing",
        ["model.py"],
    )
    trained.write("draft.md", "{{result score}}")
    assert trained.command("pytest-claims", "check", "draft.md").status == 0
    assert "pruned 0" in cache(trained, "prune").out
    trained.edit("model.py", "RATE = 1", "RATE = 2")
    assert trained.run().values["score"] == [2, 3]


def test_a_librarys_new_release_can_be_accepted(project):
    project.write("../site-packages/lib.py", "")
    project.write("../site-packages/My_Lib-1.dist-info/RECORD", "lib.py,,")
    project.env["PYTHONPATH"] = "../site-packages"
    project.claims("import lib\n@seeded\ndef train(seed): ...\n@claim('c')\ndef test_c(): train(0)")
    computed = []
    for version in "123":
        project.write("../site-packages/My_Lib-1.dist-info/METADATA", f"Version: 1.0.{version}")
        if version == "2":
            assert cache(project, "accept", "My_Lib").status == 0
        computed.append(project.run().computed)
    assert computed == ["train × 1", "nothing", "train × 1"]


def test_results_move_to_another_checkout_with_their_folders(trained, tmp_path):
    first = trained.root
    assert cache(trained, "export", tmp_path / "results.tar").status == 0
    second_checkout(trained, tmp_path)
    shutil.rmtree(first)
    assert "imported 2 entries" in cache(trained, "import", tmp_path / "results.tar").out
    run = trained.run()
    assert (run.status, run.computed) == (0, "nothing")


def test_links_and_empty_folders_among_the_outputs_move_too(project, tmp_path):
    project.claims("""
        @seeded
        def train(seed):
            (run := output_dir() / "run 1").mkdir()
            (run / "époque.ckpt").write_text("wide" * 1_200_001)
            (output_dir() / "empty").mkdir()
            os.mkfifo(run / "pipe")
            links = {"last": run / "époque.ckpt", "latest": "run 1", "run 1/up": "..", "all": "/"}
            for name, target in (links | {"broken": "gone"}).items():
                (output_dir() / name).symlink_to(target)
            return output_dir()

        @seeded
        def nothing(seed):
            return output_dir()

        @claim("c")
        def test_c():
            for name in ("last", "latest/époque.ckpt"):
                assert (train(0) / name).read_text() == "wide" * 1_200_001
            assert (train(0) / "empty").is_dir() and nothing(0).is_dir()
    """)
    assert project.run().status == 0
    assert "pruned 0" in cache(project, "prune").out
    assert not [*project.root.glob(".claims_cache/store/locks/*")]
    archive = tmp_path / "results.tar"
    assert cache(project, "export", archive).status == 0
    assert archive.stat().st_size < 6_000_000
    first = project.root
    second_checkout(project, tmp_path)
    shutil.rmtree(first)
    (zipped := tmp_path / "results.tar.gz").write_bytes(gzip.compress(archive.read_bytes()))
    for file in (zipped, archive):
        assert cache(project, "import", file).status == 0
        run = project.run()
        assert (run.status, run.computed) == (0, "nothing")


def test_a_result_that_could_run_code_needs_trust(trained, tmp_path):
    trained.edit("model.py", "np.ones(3)", "Model()")
    trained.run()
    cache(trained, "export", tmp_path / "results.tar")
    second_checkout(trained, tmp_path)
    refused = cache(trained, "import", tmp_path / "results.tar")
    assert (refused.status, "add --trust" in refused.out) == (2, True)
    assert cache(trained, "import", tmp_path / "results.tar", "--trust").status == 0
    assert trained.run().computed == "nothing"


def with_member(content, name, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(file := io.BytesIO(content)), mode="a") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, ".."
        tar.addfile(member, io.BytesIO())
    return file.getvalue()


def test_a_damaged_or_overreaching_archive_is_refused_whole(trained, tmp_path):
    cache(trained, "export", archive := tmp_path / "results.tar")
    second_checkout(trained, tmp_path)
    good = archive.read_bytes()
    for content in (
        b"not an archive",
        good[: good.rindex(b"results/train/")],
        good.replace(b"weights 1", b"weights 2"),
        gzip.compress(good)[:-200],
        good.replace(b"curve", b"curvy"),
        with_member(good, "outputs/0/../../../../../escaped"),
        with_member(good, str(tmp_path / "escaped")),
        with_member(good, "outputs/0/link", tarfile.SYMTYPE),
        with_member(good, "outputs/0/link", tarfile.LNKTYPE),
    ):
        archive.write_bytes(content)
        refused = cache(trained, "import", archive, "--trust")
        assert (refused.status, "nothing was imported" in refused.out) == (2, True)
    assert not [*tmp_path.rglob("escaped"), *trained.root.glob(".claims_cache/store/*/*")]


@pytest.mark.parametrize(
    ("value", "is_plain"),
    [
        ({"a": [1, 2.0, None, {"b"}], "c": (b"d", Path("/root/e"), Path("f"), range(2))}, True),
        (
            [np.arange(6).reshape(2, 3)[:, ::2], np.array(["a"]), np.float32(1), np.ones(2, bool)],
            True,
        ),
        (np.array([None]), False),
        (np.zeros(1, [("a", "O")]), False),
        (print, False),
        (lambda: 0, False),
    ],
)
def test_what_is_plain_data(value, is_plain):
    file = io.BytesIO(pickling.dumps(value, {"root": "/root"}))
    if is_plain:
        check_plain(file)
    else:
        with pytest.raises(NotPlain):
            check_plain(file)


def test_checking_a_pickle_runs_nothing(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(NotPlain, match="open"):
        check_plain(io.BytesIO(pickle.dumps(Maker())))
    assert not (tmp_path / "made").exists()


def test_a_script_shares_the_cache_with_pytest(trained):
    trained.write("analysis/look.py", """
        import sys
        sys.path.insert(0, "..")
        import model
        print(sorted(model.train.cached()), model.train.cached(width=4), model.train(2)["score"])
        model.RATE = 10
        print(model.train.cached(), model.train(0)["score"])
    """)  # fmt: skip
    run = trained.command("python", "look.py", cwd=trained.root / "analysis")
    assert all(line in run.out.splitlines() for line in ("[0, 1] {} 3.0", "{} 10.0"))
    assert "train.cached() has none for these arguments\n" in run.out
    assert "leaves out the seeds [0, 1, 2]: the value of model.py::RATE changed" in run.out
    assert (trained.calls(), trained.leftovers()) == (["2", "0"], [])
    trained.edit("test_it.py", "seeds=2", "seeds=3")
    assert trained.run().computed == "nothing"


def test_a_notebook_follows_edits_while_its_kernel_lives(trained):
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel(cwd=str(trained.root), env=trained.env)

    def cell(code):
        outputs = []
        reply = client.execute_interactive(code, output_hook=outputs.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply
        shown = (each["content"] for each in outputs if each["msg_type"] == "execute_result")
        return "".join(each["data"]["text/plain"] for each in shown)

    try:
        assert cell("from model import train\nsorted(train.cached())") == "[0, 1]"
        trained.edit("model.py", "RATE = 1", "RATE = 5")
        assert cell("train.cached(), float(train(0)['score'])") == "({}, 5.0)"
        define = "from pytest_claims import seeded\n@seeded\ndef f(seed): return helper(seed)\n"
        assert cell(define + "def helper(x): return x + 1\nf(1)") == "2"
        assert (
            cell("def helper(x): return x + 2\nf.cached(), f(1), f.cached()") == "({}, 3, {1: 3})"
        )
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
    assert (trained.calls(), trained.leftovers()) == (["0"], [])
