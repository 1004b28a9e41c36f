"""A long sweep's memory and saving, and Dask's rate beside the local one.

python benchmarks/overnight.py [MINUTES]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import estilab
from costs import memory, sweep
from estilab.results.hdf5 import read_about
from timing import THREADS, timed


def long_sweep(minutes):
    study = sweep("long.toml", 100_000, 10**9, route="observations")
    sizes = memory("run", study, "-o", "long.h5", "--time-limit", f"{minutes}m")
    about = read_about(Path("long.h5"))
    print(
        f"{about.progress.rows:,} rows for {about.seconds / 60:.1f} minutes"
        f"; the file has {Path('long.h5').stat().st_size / 1e6:.0f} MB"
    )
    print(f"saving took {about.seconds_saving / about.seconds:.1%} of the time")
    for name, statistic in (("median", np.median), ("peak", np.max)):
        print(f"{name} memory by quarter, in MB:", *(f"{statistic(part):.0f}" for part in np.array_split(sizes, 4)))


def dask():
    from distributed import Client, LocalCluster

    study = sweep("dask.toml", 100, 4 * 10**6, route="observations")
    with (
        LocalCluster(
            n_workers=THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        seconds = [min(timed(lambda c=c: estilab.run(study, client=c)) for _ in range(2)) for c in (None, client)]
    print(
        f"{THREADS} local Dask workers reach {seconds[0] / seconds[1]:.2f} of the local rate "
        f"({seconds[1]:.1f} s against {seconds[0]:.1f} s)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        dask()
        long_sweep(float(sys.argv[1]) if sys.argv[1:] else 20)
