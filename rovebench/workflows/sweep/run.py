"""A sweep of methods from start to end."""

from typing import Any

from rich.console import Console

from rovebench.data.opening import read_dataset
from rovebench.protocols import protocol_named
from rovebench.report.sweep.page import report_page
from rovebench.report.sweep.table import result_table
from rovebench.storage import local_copy
from rovebench.tracking.records import UNTRAINED, TrialRecord
from rovebench.tracking.results import Results, collect_results
from rovebench.tracking.sweep_lock import sweep_lock
from rovebench.workflows.sweep.allotment import Allotment
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.embedding_trials import EmbeddingTrials
from rovebench.workflows.sweep.entrants import Entrants
from rovebench.workflows.sweep.platform import Cluster, Connect, Scorer
from rovebench.workflows.sweep.preflight import check_dataset, check_entrants, check_setup
from rovebench.workflows.sweep.schedule import Schedule
from rovebench.workflows.sweep.session import Session


def run_sweep(config: SweepConfig, console: Console, connect: Connect, scorer: Scorer) -> Results:
    """Run the trials that the sweep still lacks, write its files, and return its results."""
    check_setup(config)
    protocol = protocol_named(config.protocol)
    dataset = read_dataset(
        local_copy(config.data),
        split_seed=config.split_seed,
        skip_unreadable=config.skip_unreadable,
        protocol=protocol,
    )
    check_dataset(config, dataset)
    found = Entrants(config)
    control, entrants = found.control(), found.by_name
    check_entrants(config, entrants.values(), dataset)
    everyone = {UNTRAINED: control, **entrants}
    provenance = {"dataset_fingerprint": dataset.fingerprint, "flip": dataset.flip}
    identity: dict[str, Any] = {"backbone": control.recipe.backbone, "weights": control.weights}
    identity |= config.identity() | provenance
    if others := {
        n: e.weights for n, e in entrants.items() if e.weights not in ("", control.weights)
    }:
        identity["method_weights"] = others

    def make_trials(cluster: Cluster, share: Allotment) -> EmbeddingTrials:
        distinct = {id(each.backbone): each.backbone for each in everyone.values()}
        stored = {key: cluster.share(backbone) for key, backbone in distinct.items()}
        methods = {name: each.method for name, each in everyone.items()}
        backbones = {name: stored[id(each.backbone)] for name, each in everyone.items()}
        return EmbeddingTrials(config, session.folder, share, dataset, methods, backbones, scorer)

    def place(record: TrialRecord) -> tuple[int, str, int]:
        trial = record.trial
        return list(everyone).index(trial.name), trial.hashed_name, trial.seed

    with sweep_lock(config.out, config.storage):
        session = Session(config, identity, provenance | {"protocol": protocol.name}, dataset.name)
        schedule = Schedule(config, control, entrants, session.folder, session.state)
        records = sorted(session.run(schedule, connect, make_trials, console), key=place)
        settings = identity | config.scoring | {"published": config.published}
        results = collect_results(dataset, protocol, settings, records)
        means = {
            f"test/{row.name}": {score: interval.mean for score, interval in row.scores.items()}
            for row in result_table(results, "test").rows
        }
        session.publish(results, lambda: report_page(results, records, session.folder), means)
    return results
