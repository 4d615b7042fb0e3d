"""`rovebench classify`"""

from typing import Annotated

from rovebench.cli.output import JsonFlag, stderr
from rovebench.cli.sweeps import flags
from rovebench.cli.sweeps.flags import METHOD, flag


def classify(
    file: flags.File = None,
    data: flags.Data = None,
    out: flags.Out = None,
    storage: flags.Storage = None,
    split_seed: Annotated[int | None, flag(flags.DATA, "Picks the held-out photos.")] = None,
    skip_unreadable: flags.SkipUnreadable = None,
    backbone: Annotated[
        list[str] | None, flag(METHOD, "timm names, hub ids or folders. Default resnet18.", "A,B")
    ] = None,
    rank: Annotated[
        list[str] | None, flag(METHOD, "Default: species,genus; species in a check.", "A,B")
    ] = None,
    background_check: Annotated[
        bool | None, flag(METHOD, "Also train on specimens alone, and on backgrounds alone.")
    ] = None,
    seeds: Annotated[int | None, flag(METHOD, "Trials for each model. Default 3.")] = None,
    pretrained: Annotated[bool | None, flag(METHOD, "Default: random weights.")] = None,
    image_size: flags.ImageSize = None,
    epochs: Annotated[int | None, flag(METHOD, "Default 90.")] = None,
    batch_size: Annotated[int | None, flag(METHOD, "Default 32.")] = None,
    learning_rate: Annotated[float | None, flag(METHOD, "At the start. Default 0.1.")] = None,
    weight_decay: Annotated[float | None, flag(METHOD, "Default 1e-4.")] = None,
    cpus_per_worker: flags.CpusPerWorker = None,
    gpus_per_worker: flags.GpusPerWorker = None,
    concurrent_trials: flags.ConcurrentTrials = None,
    precision: flags.Precision = None,
    checkpoint_seconds: flags.CheckpointSeconds = None,
    ray_address: flags.RayAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Train classifiers of species and genera, or check whether backgrounds give them away.

    The same command continues a sweep that was interrupted.

    Example: rovebench classify --data photos --background-check --out runs/backgrounds
    """
    given = flags.settings_among(locals())
    from rovebench.report.sweep.classification import print_classification
    from rovebench.workflows.classification.config import ClassifyConfig
    from rovebench.workflows.classification.run import run_classification
    from rovebench.workflows.sweep.config_file import read_settings
    from rovebench_ray.sweeps import connect

    config = read_settings(ClassifyConfig, file, given)
    flags.show(
        run_classification(config, stderr, connect), config.out, print_classification, as_json
    )
