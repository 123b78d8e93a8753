"""Which environment variables are dependencies, and which the lock names."""

import pytest

from pytest_claims.cache.variables import hash_variables
from pytest_claims.lock import lockfile

LIBRARY = "import os\ndef read(name): return os.getenv(name)"


def write_claim(project, expression):
    project.write("../site-packages/library.py", LIBRARY)
    project.env["PYTHONPATH"] = "../site-packages"
    project.claims(f"""
        import library, subprocess

        @seeded
        def train(seed):
            return {expression}

        @claim("c")
        def test_c():
            record(value=train(0))
    """)


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("CI", "os.getenv('C' + 'I')"),
        ("SLURM_NTASKS", "dict(os.environ)['SLURM_NTASKS']"),
        ("SLURM_NTASKS", "subprocess.getoutput('echo $SLURM_NTASKS')"),
        ("PROMPT_SECRET", "library.read('PROMPT_SECRET')"),
        ("TZ", "time.tzname[0][-1]"),
    ],
)
def test_variable_that_the_project_uses_counts_whatever_its_name(project, name, expression):
    write_claim(project, expression)
    values = ["AAA0", "BBB0"] if name == "TZ" else "AB"
    runs = (project.run(env={name: value}) for value in values)
    assert [run.claims["c"]["recorded"]["value"] for run in runs] == [["A"], ["B"]]


def test_job_variables_and_known_credentials_do_not_count(project):
    reads = "os.getenv('SLURM_JOB_ID'), os.getenv('HF_TOKEN'), library.read('ENVIRONMENT')"
    write_claim(project, f"len([{reads}, library.read('SLURM_NTASKS')])")
    job = {"SLURM_JOB_ID": "1", "HF_TOKEN": "a", "ENVIRONMENT": "BATCH", "SLURM_NTASKS": "2"}
    assert [project.run(env=env).computed for env in (job, {})] == ["train × 1", "nothing"]


def test_patterns_apply_only_to_what_libraries_read():
    layers = [{"CI": "1", "RATE": "1", "USER": "a"}]
    assert hash_variables(layers[0], [], layers).keys() == {"RATE"}
    assert hash_variables([], layers[0], layers).keys() == {"CI", "RATE"}


def test_lock_names_the_variables_that_were_set_and_not_their_values(project):
    write_claim(project, "len([os.getenv('EPOCHS'), os.getenv('UNSET'), library.read('QUIET')])")
    project.edit("test_it.py", "train(0))", "train(0), smoke='SMOKE' in os.environ)")
    project.run("--claims-update", env=dict.fromkeys(["EPOCHS", "QUIET", "SMOKE"], "confidential"))
    assert lockfile.read(project.lock)["c"].uses.variables.keys() == {"EPOCHS", "SMOKE"}
    assert "confidential" not in project.lock.read_text()
    project.run("--claims-update")
    assert lockfile.read(project.lock)["c"].uses.variables == {}
