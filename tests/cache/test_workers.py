"""The `multiprocessing` workers that a call starts."""


def test_each_worker_has_its_own_streams_which_follow_the_seed(project):
    project.write("model.py", """
        import multiprocessing, random, numpy

        def draw():
            return [random.random(), numpy.random.random()]

        def send_draws(connection):
            connection.send(draw())

        def draw_in_workers(method):
            context = multiprocessing.get_context(method)
            pipes = [context.Pipe() for _ in range(2)]
            for _, theirs in pipes:
                context.Process(target=send_draws, args=[theirs]).start()
            return [value for ours, _ in pipes for value in ours.recv()]
    """)  # fmt: skip
    project.claims("""
        import model

        @seeded
        def train(seed, repetition):
            methods = ["fork", "spawn", "forkserver"]
            return [*model.draw_in_workers(method) for method in methods] + model.draw()

        def test_it():
            assert train(0, 0) == train(0, 1)
            assert len({*train(0, 0), *train(1, 0)}) == 28
    """)
    run = project.run()
    assert (run.status, project.leftovers()) == (0, [])
    assert "several Python processes" not in run.out


def test_a_forkserver_worker_has_the_imports_but_not_the_changes_in_memory(project):
    project.write("data", "1")
    project.write("model.py", """
        import os
        from tally import tally
        tally("imported")
        RATE, STEPS, MODE = 1, 1, os.getenv("MODE")

        def report(_):
            print("from the worker")
            return RATE, STEPS, MODE, os.getenv("LATE"), open("data").read()
    """)  # fmt: skip
    project.claims("""
        import model
        from concurrent.futures import ProcessPoolExecutor

        @seeded
        def train(seed, variable):
            model.STEPS, os.environ[variable] = 2, "set"
            pool = ProcessPoolExecutor(2)
            pool.submit(time.sleep, 0.2)
            return pool.submit(model.report, 0).result()

        def test_template(monkeypatch):
            monkeypatch.setattr(model, "RATE", 2)
            for seed in range(2):
                assert train(seed, "LATE") == (1, 1, None, "set", Path("data").read_text())

        def test_variable_that_an_import_reads():
            assert train(0, "MODE")[2] == "set"
    """)
    run = project.run("-s", "-k", "test_template")
    assert (run.status, project.leftovers()) == (0, [])
    assert project.calls() == ["imported"] * 2  # by pytest and by the template
    assert run.out.count("from the worker") == 2
    assert "train() started several Python processes at once" in run.out
    project.write("data", "2")
    run = project.run()
    assert (run.status, run.computed) == (0, "train × 3")
