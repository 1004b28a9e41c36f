import threading

import pytest
from scipy import stats

import estilab
from estilab.runner import dispatch
from estilab.runner.progress import Progress
from helpers import STUDY, cli, identical, write

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}


def test_a_run_says_that_it_waits_for_workers_and_saves_when_the_scheduler_goes(monkeypatch):
    add, say = dispatch.Dispatch._add, Progress.say
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster:
        closing = threading.Thread(target=cluster.close)

        def hire_when_told(self, text, **options):
            say(self, text, **options)
            if "no workers" in text:
                cluster.scale(1)

        def close_after_a_job(self, *job):
            add(self, *job)
            if closing.ident is None:
                closing.start()

        monkeypatch.setattr(Progress, "say", hire_when_told)
        monkeypatch.setattr(dispatch.Dispatch, "_add", close_after_a_job)
        study = write("s.toml", STUDY.replace("2000", "1e14"))
        message = cli("run", study, "--scheduler", cluster.scheduler_address, status=1).stderr
        closing.join()
    assert "Waiting" in message and "Dask scheduler was lost. What was done is saved" in message
    with pytest.warns(UserWarning, match="partial"):
        assert estilab.load("results/s.h5")["trials"].any()


@pytest.mark.parametrize("named", [True, False])
def test_laws_travel_to_a_cluster(named):
    own = estilab.model(lambda n, c: estilab.iid(stats.weibull_min(c), n), unknown="c", name="own")
    others = [{"name": "mle", "model": stats.genpareto, "unknown": "c", "label": "other"}]
    keys = {"grid": {"n": 20, "c": 1.5}, "estimators": ["mle", "moments", *others], "measures": ["kl"]}
    study = estilab.Study(model=stats.weibull_min if named else own, trials=600, **keys)
    here = estilab.run(study)
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        cluster.get_client() as client,
    ):
        identical(estilab.run(study, client=client), here)
