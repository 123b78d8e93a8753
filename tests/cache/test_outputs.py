"""What calls write, and what is exempt."""

import shutil

KEEPS_A_CHECKPOINT = """
    @seeded
    def train(seed):
        assert not any(output_dir().iterdir())
        (path := output_dir() / "deep" / "model").parent.mkdir()
        path.write_text(f"weights {seed}")
        return {"path": path, "text": str(path)}

    @claim("c")
    def test_c():
        for seed in (0, 1):
            result = train(seed)
            assert result["text"] == str(result["path"])
            assert result["path"].read_text() == f"weights {seed}"
"""


def test_an_output_folder_is_kept_moved_and_pruned_with_its_result(project, tmp_path):
    project.claims(KEEPS_A_CHECKPOINT)
    assert project.run().status == 0
    project.root = shutil.move(project.root, tmp_path / "elsewhere")
    moved = project.run()
    assert (moved.status, moved.computed) == (0, "nothing")
    next(project.root.rglob("deep/model")).write_text("tampered")
    again = project.run()
    assert (again.status, again.computed) == (0, "train × 1")
    assert "deep/model in its output_dir() changed" in again.out
    project.edit("test_it.py", "weights", "other weights")
    project.command("pytest-claims", "cache", "prune", "--keep-days", "0")
    assert list(project.root.rglob("deep/model")) == []


def test_output_dir_outside_a_call_is_an_error(project):
    project.claims("def test_it(): output_dir()")
    assert "works only while a @seeded function runs" in project.run().out


def test_a_file_that_a_result_names_must_be_as_the_call_left_it(project):
    project.claims("""
        @seeded
        def train(seed):
            Path("last.ckpt").write_text(str(seed))
            return "last.ckpt"

        def test_it():
            assert [Path(train(seed)).read_text() for seed in (0, 1, 0)] == ["0", "1", "0"]
    """)
    assert project.run().status == 0


def test_a_call_that_reads_anothers_output_follows_it(project):
    project.claims("""
        RATE = 1

        @seeded
        def prepare(seed):
            os.makedirs("shards", exist_ok=True)
            Path(f"shards/{seed}").write_text(str(RATE))

        @seeded
        def total(seed):
            return sum(int(path.read_text()) for path in Path("shards").iterdir())

        def test_it():
            prepare(0)
            if not os.path.exists("shards/1"):
                assert total(0) == RATE
            prepare(1)
            assert total(0) == 2 * RATE
    """)
    assert project.run().status == 0
    project.edit("test_it.py", "RATE = 1", "RATE = 2")
    assert project.run().status == 0


def test_calls_that_run_side_by_side_do_not_take_each_others_logs_for_inputs(project):
    project.claims("""
        @seeded
        def train(seed):
            os.makedirs(f"logs/{seed}")
            time.sleep(0.1 + 0.2 * (seed % 2))
            Path(f"logs/{seed}/metrics").write_text(str(os.listdir("logs")))
            return 1

        @claim("c", median=above(0), seeds=6)
        def test_c(seed):
            return train(seed)
    """)
    assert [project.run("-n2").computed for _ in range(2)] == ["train × 6", "nothing"]


def test_calls_that_overwrite_each_others_checkpoint_take_turns(project):
    project.claims("""
        @seeded
        def train(seed):
            Path("best.ckpt").write_text(str(seed + 1))
            time.sleep(0.3)
            return int(Path("best.ckpt").read_text())

        @claim("c", median=above(0), seeds=6)
        def test_c(seed):
            return train(seed)
    """)
    run = project.run("-n2")
    assert run.values["c"] == [1, 2, 3, 4, 5, 6]
    assert "calls of train() overwrite each other's best.ckpt" in run.out


def test_ignored_paths_and_variables_do_not_count(project):
    project.claims("""
        @seeded(ignore=["notes", "*.cfg", "RUN_*"])
        def train(seed):
            names = ["notes/a", "b.cfg", "data"]
            return [Path(name).read_text() for name in names], os.getenv("RUN_NAME")

        @claim("c")
        def test_c():
            train(0)
    """)
    computed = []
    for number, names in enumerate([("notes/a", "b.cfg", "data"), ("notes/a", "b.cfg"), ("data",)]):
        for name in names:
            project.write(name, str(number))
        computed.append(project.run(env={"RUN_NAME": str(number)}).computed)
    assert computed == ["train × 1", "nothing", "train × 1"]


def test_a_download_counts_and_a_librarys_own_notes_on_the_machine_do_not(project, tmp_path):
    project.write(
        "../site-packages/lib.py", "import os; open(os.environ['XDG_CACHE_HOME'] + '/fonts').read()"
    )
    project.env |= {"PYTHONPATH": "../site-packages", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    project.claims("""
        @seeded
        def train(seed):
            import lib
            return Path(os.environ["XDG_CACHE_HOME"], "weights").read_text()

        @claim("c")
        def test_c():
            train(0)
    """)
    computed = []
    for fonts, weights in ("11", "21", "22"):
        project.write("../cache/fonts", fonts)
        project.write("../cache/weights", weights)
        computed.append(project.run().computed)
    shutil.rmtree(tmp_path / "cache")
    assert [*computed, project.run().computed] == ["train × 1", "nothing", "train × 1", "nothing"]


def test_no_decision_rests_on_a_files_time(project):
    project.write("data", "1")
    project.claims("""
        @seeded
        def train(seed):
            return Path("data").read_text()

        def test_it():
            for text in "123":
                Path("data").write_text(text)
                os.utime("data", (time.time() + 120,) * 2)
                assert train(0) == text
    """)
    assert project.run().status == 0


def test_a_change_to_one_of_many_files_is_seen_within_a_test(project):
    for number in range(300):
        project.write(f"data/{number}", "1")
    project.claims("""
        @seeded
        def train(seed):
            return sum(int(path.read_text()) for path in Path("data").iterdir())

        def test_it():
            assert [train(0), train(0), train(0)] == [300] * 3
            Path("data/7").write_text("2")
            assert train(0) == 301
    """)
    assert project.run().status == 0


def test_a_file_that_is_edited_during_a_call_is_not_taken_for_what_was_read(project):
    project.write("data", "1")
    project.claims("""
        @seeded(ignore=["go"])
        def train(seed):
            text = Path("data").read_text()
            tally("read")
            while not os.path.exists("go"):
                time.sleep(0.01)
            os.system("cat data")  # a later read, which sees the edit
            return text

        @claim("c")
        def test_c():
            record(text=train(0))
    """)
    process = project.start("pytest")
    project.wait_for("read")
    project.write("data", "2")
    project.write("go", "")
    project.finish(process)
    assert project.run().claims["c"]["recorded"]["text"] == ["2"]
