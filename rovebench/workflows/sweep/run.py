"""A sweep of losses from start to end."""

from rich.console import Console

from rovebench.data.opening import read_dataset
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.protocols import protocol_named
from rovebench.report.sweep.page import report_page
from rovebench.report.sweep.table import result_table
from rovebench.storage import local_copy
from rovebench.tracking.records import TrialRecord
from rovebench.tracking.results import Results, collect_results
from rovebench.tracking.sweep_lock import sweep_lock
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.embedding_trials import EmbeddingTrials
from rovebench.workflows.sweep.preflight import check_backbone, check_dataset, check_setup
from rovebench.workflows.sweep.schedule import Schedule
from rovebench.workflows.sweep.session import Session
from rovebench_ray.cluster import Allotment
from rovebench_ray.scorer import Scorer


def run_sweep(config: SweepConfig, console: Console) -> Results:
    """Run the trials that the sweep still lacks, write its files, and return its results."""
    check_setup(config)
    protocol, scorer = protocol_named(config.protocol), Scorer.of(config)
    scorer.check()
    dataset = read_dataset(
        local_copy(config.data),
        split_seed=config.split_seed,
        skip_unreadable=config.skip_unreadable,
        protocol=protocol,
    )
    check_dataset(config, dataset)
    backbone = fetch_backbone(
        config.backbone, image_size=config.image_size, pretrained=config.pretrained
    )
    check_backbone(config, backbone)
    provenance = {"dataset_fingerprint": dataset.fingerprint, "flip": dataset.flip}
    identity = {"backbone": backbone.architecture.name, "weights": backbone.origin}
    identity |= config.identity() | provenance

    def make_trials(share: Allotment) -> EmbeddingTrials:
        import ray

        return EmbeddingTrials(config, session.folder, share, dataset, ray.put(backbone), scorer)

    def place(record: TrialRecord) -> tuple[int, str, int]:
        trial = record.trial
        return [None, *config.losses].index(trial.recipe.loss), trial.method, trial.seed

    with sweep_lock(config.out, config.storage):
        session = Session(config, identity, provenance | {"protocol": protocol.name}, dataset.name)
        schedule = Schedule(config, backbone, session.folder, session.state)
        records = sorted(session.run(schedule, make_trials, console), key=place)
        settings = identity | config.scoring | {"published": config.published}
        results = collect_results(dataset, protocol, settings, records)
        means = {
            f"test/{row.name}": {score: interval.mean for score, interval in row.scores.items()}
            for row in result_table(results, "test").rows
        }
        session.publish(results, lambda: report_page(results, records, session.folder), means)
    return results
