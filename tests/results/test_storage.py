"""The results file under other programs, other systems and other file systems."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import psutil
import pytest
import xarray

import estilab
from estilab import InputError
from estilab.results import storage
from estilab.runner.workers import default_threads
from helpers import COMMAND, STUDY, alike, cli, identical, python, write


@pytest.fixture
def results():
    return estilab.run(write("s.toml", STUDY), "out.h5")


def test_a_file_that_is_open_to_append_or_was_when_its_reader_died_reads_and_resumes(results):
    with h5py.File("out.h5", "a"):
        identical(estilab.load("out.h5"), results)
    estilab.run("s.toml", "out.h5")
    python("import h5py, os; file = h5py.File('out.h5', 'a'); os._exit(0)")
    assert Path("out.h5").read_bytes()[20:24] != bytes(4)
    assert estilab.run("s.toml", "out.h5", trials=3000)["trials"][0] == 3000


def test_xarray_opens_the_whole_tree():
    own = estilab.estimator("mu")(lambda x: x[0])
    estilab.run(estilab.Study.from_file(write("s.toml", STUDY), estimators=["mle", own], trials=20, keep=5), "out.h5")
    with xarray.open_datatree("out.h5", phony_dims="sort") as tree:
        assert tree["trials"].values.max() == 20 and tree["kept_trials/value"].shape == (8, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no flock")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_runs_and_still_keeps_a_second_run_out(number, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(storage, "_LEASE_SECONDS", 1.0)
    Path(".out.h5.lock").touch()
    script = "import fcntl, os, pathlib\nfrom estilab.results import storage\nstorage._LEASE_SECONDS = 1.0\n"
    script += f"def refuse(*_): raise OSError({number}, '')\nfcntl.flock = refuse\n"
    python(script + "with storage.claimed(pathlib.Path('out.h5')): os._exit(0)")  # as if killed
    assert not estilab.run(write("s.toml", STUDY), "out.h5").partial and sorted(os.listdir()) == ["out.h5", "s.toml"]
    with storage.claimed(Path("out.h5")), pytest.raises(InputError, match="another run is writing"):
        estilab.run("s.toml", "out.h5")


def test_a_file_that_windows_will_not_replace_loses_no_checkpoint(results, monkeypatch):
    def as_on_windows(draft, target, replace=os.replace):
        if Path(target).name == "out.h5":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", as_on_windows)
        patch.setenv("ESTILAB_CHECKPOINT_SECONDS", "0")
        message = cli("run", "s.toml", "-o", "out.h5", "--trials", "1e6", status=1).stderr
        assert message.count("holds") == 2 and "out.h5.newer" in message and "room" not in message
        assert estilab.load("out.h5")["trials"][0] == 1e6
    assert estilab.run("s.toml", "out.h5")["trials"][0] == 1e6 and sorted(os.listdir()) == ["out.h5", "s.toml"]


def test_redirected_output_is_utf_8_whatever_the_code_page():
    estilab.run(write("s.toml", 'estimators = [{ name = "mle", label = "θ" }]\n' + STUDY), "out.h5")
    line = [*COMMAND, "table", "out.h5", "--format", "csv"]
    done = subprocess.run(line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert ",θ,".encode() in done.stdout


def test_two_studies_of_one_name_do_not_share_the_default_output():
    for folder in "ab":
        Path(folder).mkdir()
        write(f"{folder}/s.toml", f'title = "{folder}"\n' + STUDY)
    cli("run", "a/s.toml")
    assert "holds the results of" in cli("run", "b/s.toml", status=2).stderr
    write("a/s.toml", 'title = "edited"\n' + STUDY)
    cli("run", "a/s.toml")
    shutil.move("a", "c")
    cli("run", "c/s.toml")


def test_the_default_threads_keep_within_a_containers_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda cores: 1)
    assert default_threads() == 1


def test_workers_end_with_their_parent_where_getppid_outlives_it():
    parent = psutil.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    script = f"import os, time\nos.getppid = lambda: {parent.pid}\nfrom estilab.runner import workers\n"
    script += f"workers._become_worker({parent.pid})\nprint(flush=True)\ntime.sleep(600)"
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        assert worker.poll() is None
        parent.kill()
        assert worker.wait(120) == 1
    parent.communicate()


def test_a_first_format_file_with_own_code_opens_and_is_refused_for_its_true_causes():
    """The file was written by release 0.1.0. Never write it again."""
    shutil.copy(Path(__file__).with_name("format-1-own-code.h5"), "old.h5")
    old = estilab.load("old.h5")
    assert old["estimator"].tolist() == ["median", "first", "mle"] and "first" in old.report("old.html").read_text(
        "utf-8"
    )
    identical(estilab.merge(["old.h5"], "copy.h5").to_pandas().drop(columns="mean_mcse"), old)
    write("mine.py", 'import estilab\n@estilab.estimator("mu")\ndef first(x):\n    return x[0]')
    study = write("s.toml", old.about["study"])
    with pytest.raises(InputError, match="first: its code was run by estilab 0.1.0.*--redo first"):
        estilab.run(study, "old.h5")
    with pytest.raises(InputError, match="mle: its code has changed in estilab.*--redo mle"):
        estilab.run(study, "old.h5", redo="first")
    alike(estilab.run(study, "old.h5", redo=["first", "mle"], trials=300), estilab.run(study, trials=300))
