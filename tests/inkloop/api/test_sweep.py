import json

from distributed import LocalCluster

import inkloop


def test_a_sweep_keeps_each_model_and_marks_the_ones_worth_their_cost(cli):
    done = cli("sweep", "ball-beam", "--seeds", 2, "--max-rules", "2,6", "--steps", 500_000,
               "-o", "models", "--json")  # fmt: skip
    runs = json.loads(done.stdout)["runs"]
    assert sorted((run["max_rules"], run["seed"]) for run in runs) == [
        (2, 0),
        (2, 1),
        (6, 0),
        (6, 1),
    ]
    assert all(inkloop.eval(run["path"]).rules == run["rules"] <= run["max_rules"] for run in runs)
    best = max(run["return_mean"] for run in runs)
    assert any(run["best_for_its_cost"] for run in runs if run["return_mean"] == best)


def test_a_dask_cluster_trains_the_same_models_as_this_process():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        swept = inkloop.sweep("pendulum", seeds=2, steps=300_000, cluster=cluster.scheduler_address)
        assert any("train" in name for name in cluster.scheduler.task_prefixes)
    for run in swept.runs:
        assert run.model == inkloop.train("pendulum", seed=run.seed, steps=300_000).model
