"""Runs each method with each seed, in DIR/<method>/seed-<n>, and tabulates all that the folder holds."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edgenavi.experiments.comparison.table import Table, tabulate, write_table
from edgenavi.experiments.simulation.evaluation import held_out
from edgenavi.experiments.simulation.experiment import (
    Experiment,
    check_same_data,
    check_same_settings,
    form_fleet,
)
from edgenavi.experiments.simulation.fleet import simulate
from edgenavi.experiments.simulation.pools import open_pool
from edgenavi.experiments.simulation.summary import (
    FILE_NAME,
    Summary,
    has_summary,
    read_summary,
    write_summary,
)
from shared.errors import InputError
from shared.settings.choices import changed
from shared.storage import lock_folder
from sim_bridges.data.folder import DataFolder

OnProgress = Callable[[str, int, str], None]  # a run's folder, its closed rounds, and a few words


def compare(
    experiment: Experiment,
    methods: Sequence[str],
    seeds: int,
    *,
    cluster: str | None = None,
    target_sr: float | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Table:
    """Runs each method with `seeds` seeds, from the experiment's own upwards, and returns the table.

    Finished runs are kept, and one that was cut off is resumed.
    """
    folder = experiment.open_data()
    wanted = dict(
        _variant(experiment, method, seed)
        for seed in range(experiment.settings.seed, experiment.settings.seed + seeds)
        for method in methods
    )
    fleets = [form_fleet(each, folder) for each in wanted.values()]
    if not held_out(folder, experiment, "val_seen", fleets[0].train_episodes):
        raise InputError(f"{experiment.data}: has no val_seen episodes in these houses to compare on")
    with lock_folder(experiment.run):
        done = _finished(experiment, folder)
        to_do = {name: each for name, each in wanted.items() if name not in done}
        if cluster and to_do:
            done |= _on_cluster(to_do, cluster, on_progress)
        else:
            done |= {name: simulate(each, None, partial(on_progress, name)) for name, each in to_do.items()}
        table = tabulate(experiment.settings, done, target_sr)
        write_table(experiment.run, table)
    return table


def _variant(experiment: Experiment, method: str, seed: int) -> tuple[str, Experiment]:
    """Returns the folder's name and the experiment for one method and seed."""
    method = "fedavg" if method == "no-layers" else method  # One run gives both rows.
    name, settings = f"{method}/seed-{seed}", changed(experiment.settings, {"method": method, "seed": seed})
    return name, replace(experiment, out=str(experiment.run / name), settings=settings)


def _finished(experiment: Experiment, folder: DataFolder) -> dict[str, Summary]:
    """Returns the finished runs' summaries by folder, after checking that their data and settings match."""
    done = {}
    for run in sorted(path.parent for path in experiment.run.glob(f"*/seed-*/{FILE_NAME}")):
        summary = read_summary(run)
        name, variant = _variant(experiment, summary.settings.method, summary.settings.seed)
        fleet = form_fleet(variant, folder)
        check_same_settings(run, summary.settings, fleet.experiment.settings)
        check_same_data(run, {scan: house.train_episodes for scan, house in summary.houses.items()}, fleet)
        done[name] = summary
    return done


def _on_cluster(
    experiments: Mapping[str, Experiment], cluster: str, on_progress: OnProgress
) -> dict[str, Summary]:
    done = {}
    with open_pool(cluster) as pool:
        running = pool.start(simulate, list(experiments.values()))
        names = dict(zip(running, experiments, strict=True))
        for future in as_completed(running):
            name = names[future]
            done[name] = future.result()
            if not has_summary(Path(experiments[name].out)):  # The worker has a disk of its own.
                write_summary(experiments[name].run, done[name])
            on_progress(name, done[name].rounds, "done")
    return done
