import errno
import os
import runpy
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest

import estilab
from estilab.runner import checkpoints
from helpers import COMMAND, STUDY, cli, identical, write

ENDLESS = STUDY.replace("2000", "1e14")


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_a_few_kills_change_no_bit(tmp_path):
    survive = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kills.py"))["survive"]
    assert survive(tmp_path, 4, 400_000)[0] >= 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_sweep_can_be_read_but_not_written_and_a_signal_saves_it(number):
    write("s.toml", ENDLESS)
    process = subprocess.Popen(
        [*COMMAND, "run", "s.toml", "--threads", "1"],
        env=os.environ | {"ESTILAB_CHECKPOINT_SECONDS": "0.1"},
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        wait_for(Path("results/s.h5").exists)
        assert "partial" in cli("status", "results/s.h5").stdout and "partial" in cli("table", "results/s.h5").stderr
        assert "another run is writing" in cli("run", "s.toml", "--overwrite", status=2).stderr
        process.send_signal(number)
        assert process.wait(60) == 3 and "same command resumes" in process.stderr.read()
    finally:
        process.kill()
    with pytest.warns(UserWarning, match="partial"):
        assert estilab.load("results/s.h5").partial
    assert os.listdir("results") == ["s.h5"]


def test_a_time_limit_saves_with_every_cell_begun():
    write("s.toml", ENDLESS)
    cli("run", "s.toml", "--trials", "10")
    cli("run", "s.toml", "--time-limit", "1.5s", status=3)
    with pytest.warns(UserWarning, match="partial"):
        trials = estilab.load("results/s.h5")["trials"]
    assert trials.min() > 10 and trials.max() < 1e14


def test_a_reader_that_holds_the_file_open_loses_nothing():
    write("s.toml", STUDY)
    estilab.run("s.toml", "out.h5")
    with h5py.File("out.h5") as held:
        estilab.run("s.toml", "out.h5", trials=4000)
        assert held["trials"][0] == 2000 and estilab.load("out.h5")["trials"][0] == 4000


def test_a_failed_save_keeps_the_last_file_and_is_tried_again(monkeypatch, capsys, tmp_path):
    write("s.toml", STUDY)
    estilab.run("s.toml", "out.h5", trials=1024)
    before, original, attempts = Path("out.h5").read_bytes(), os.fsync, []

    def full_at_first(descriptor):
        attempts.append(Path("out.h5").read_bytes() == before)
        if len(attempts) < 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        original(descriptor)

    monkeypatch.setattr(os, "fsync", full_at_first)
    monkeypatch.setenv("ESTILAB_CHECKPOINT_SECONDS", "0")
    estilab.run("s.toml", "out.h5", trials=5e7)
    assert (
        attempts[:3] == [True] * 3
        and "No space left on device. The last saved file is whole" in capsys.readouterr().err
    )
    identical(estilab.load("out.h5"), estilab.run("s.toml", trials=5e7))


def test_results_that_cannot_be_saved_at_the_end_are_put_elsewhere(monkeypatch, tmp_path):
    def refusing(path, image, original=checkpoints.write_atomically):
        if "elsewhere" not in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        original(path, image)

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr(checkpoints, "write_atomically", refusing)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "elsewhere"))
    message = cli("run", write("s.toml", STUDY), "-o", "out.h5", status=1).stderr
    (rescued,) = (tmp_path / "elsewhere").glob("*/out.h5")
    assert str(rescued) in message
    identical(estilab.load(rescued), estilab.run("s.toml"))


def test_a_dry_run_writes_nothing_and_foresees_the_file():
    write("s.toml", STUDY.replace("mu = 0", "mu = { from = 0, to = 1, points = 500 }"))
    lines = dict(line.split(":", 1) for line in cli("run", "s.toml", "--dry-run").stdout.splitlines())
    assert [lines[key].strip() for key in ("cells", "rows", "route")] == ["1,000", "3,000", "statistic"]
    assert os.listdir() == ["s.toml"] and {"time", "memory"} < set(lines)
    cli("run", "s.toml")
    assert float(lines["file size"].split()[1].removesuffix("MB,")) * 1e6 == pytest.approx(
        Path("results/s.h5").stat().st_size, rel=0.15
    )


def test_dask_with_own_code_and_a_killed_worker_changes_no_bit(tmp_path):
    """The workers run in another folder, and the study's Python files are gone before they start."""
    distributed = pytest.importorskip("distributed")
    Path("home").mkdir()
    write("home/aid.py", "def halfway(a, b):\n    return (a + b) / 2")
    write(
        "home/mine.py",
        'import estilab, aid\n@estilab.estimator("mu")\ndef mid(x):\n    return aid.halfway(x.min(), x.max())',
    )
    study = estilab.Study.from_file(write("home/s.toml", 'estimators = ["mle", "mine.py:mid"]\n' + STUDY), trials=4e7)
    for name in ("aid.py", "mine.py"):
        Path("home", name).unlink()
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim, submitted, original = (
            next(iter(client.run(os.getpid).values())),
            [],
            estilab.runner.workers.Cluster.start,
        )

        def start(self, *job):
            submitted.append(job)
            if len(submitted) == 12:
                os.kill(victim, signal.SIGKILL)
            return original(self, *job)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(estilab.runner.workers.Cluster, "start", start)
            found = estilab.run(study, client=client)
        assert len(submitted) > 12
        cli("run", write("s.toml", STUDY), "--scheduler", cluster.scheduler_address)
    identical(found, estilab.run(study))
    identical(estilab.load("results/s.h5"), estilab.run("s.toml"))
