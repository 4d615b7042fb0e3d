"""`rovebench run`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout

if TYPE_CHECKING:
    from rovebench_ray.config import SweepConfig

_DATA, _METHOD, _SEARCH, _MACHINE = "Data", "Method", "Search", "Machine"


def _flag(panel: str, text: str, metavar: str | None = None) -> Any:
    # The defaults are SweepConfig's, so that a flag which is left out yields to the YAML file.
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def run(
    file: Annotated[
        Path | None, typer.Argument(help="YAML settings, named like the flags.", show_default=False)
    ] = None,
    data: Annotated[str | None, _flag(_DATA, "The dataset, here or on S3.", "DIR")] = None,
    out: Annotated[str | None, _flag(_DATA, "The folder for the results.", "DIR")] = None,
    storage: Annotated[str | None, _flag(_DATA, "Keep trials here, not in --out.", "DIR")] = None,
    protocol: Annotated[str | None, _flag(_DATA, "standard-1 (default) or paper-2022.")] = None,
    split_seed: Annotated[int | None, _flag(_DATA, "Picks the held-out clades. Default 0.")] = None,
    skip_unreadable: Annotated[bool | None, _flag(_DATA, "Leave out damaged photos.")] = None,
    loss: Annotated[list[str] | None, _flag(_METHOD, "Default: all seven.", "A,B")] = None,
    seeds: Annotated[int | None, _flag(_METHOD, "Trials for each loss. Default 5.")] = None,
    backbone: Annotated[
        str | None, _flag(_METHOD, "A timm name, hub id or folder. Default resnet50.")
    ] = None,
    pretrained: Annotated[bool | None, _flag(_METHOD, "Default: pretrained.")] = None,
    image_size: Annotated[int | None, _flag(_METHOD, "In pixels. Default 224.")] = None,
    epochs: Annotated[int | None, _flag(_METHOD, "Default 150.")] = None,
    batch_size: Annotated[
        list[str] | None, _flag(_METHOD, "Over all workers. Default 112.", "N,N")
    ] = None,
    learning_rate: Annotated[list[str] | None, _flag(_METHOD, "Default 1e-5.", "X,X")] = None,
    loss_learning_rate: Annotated[
        list[str] | None, _flag(_METHOD, "For a loss's own parameters. Default 5e-4.", "X,X")
    ] = None,
    weight_decay: Annotated[list[str] | None, _flag(_METHOD, "Default 4e-4.", "X,X")] = None,
    embedding_size: Annotated[list[str] | None, _flag(_METHOD, "Default 128.", "N,N")] = None,
    accumulate: Annotated[
        int | None, _flag(_METHOD, "The paper's accumulation: mine a batch in N separate parts.")
    ] = None,
    select_by: Annotated[
        str | None, _flag(_METHOD, "Validation score: map_at_r (default) or recall_at_1.")
    ] = None,
    tree_engine: Annotated[
        str | None, _flag(_METHOD, "native (default), revbayes, upgma or nj.")
    ] = None,
    tree_moves: Annotated[
        int | None, _flag(_METHOD, "Moves for each tree. Default: until the chains agree.")
    ] = None,
    search: Annotated[str | None, _flag(_SEARCH, "grid (default), random or optuna.")] = None,
    search_trials: Annotated[
        int | None, _flag(_SEARCH, "Candidates for each loss, if not a grid. Default 10.")
    ] = None,
    search_seeds: Annotated[
        int | None,
        _flag(_SEARCH, "Seeds for each candidate. Default: --seeds in a plain grid, else 1."),
    ] = None,
    early_stopping: Annotated[bool | None, _flag(_SEARCH, "Stop poor candidates, by ASHA.")] = None,
    workers: Annotated[int | None, _flag(_MACHINE, "Processes for each trial. Default 1.")] = None,
    cpus_per_worker: Annotated[
        int | None, _flag(_MACHINE, "Default: half the cores, at most 8.")
    ] = None,
    gpus_per_worker: Annotated[
        float | None, _flag(_MACHINE, "0.25 puts four trials on a GPU. Default 1, if there is one.")
    ] = None,
    concurrent_trials: Annotated[int | None, _flag(_MACHINE, "Default: all that fit.")] = None,
    chunk_size: Annotated[
        int | None, _flag(_MACHINE, "Photos in memory at a time; the gradient stays exact.")
    ] = None,
    precision: Annotated[str | None, _flag(_MACHINE, "auto (default), fp32 or bf16.")] = None,
    compile: Annotated[bool | None, _flag(_MACHINE, "Use torch.compile.")] = None,
    checkpoint_seconds: Annotated[
        float | None, _flag(_MACHINE, "Least time between checkpoints. Default 60.")
    ] = None,
    ray_address: Annotated[
        str | None, _flag(_MACHINE, "A Ray cluster. Default: RAY_ADDRESS, else this machine.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train losses over seeds, score their embeddings and trees, and write a report.

    Several values for a hyperparameter, or a range LOW:HIGH, start a search on validation.
    The same command continues a sweep that was interrupted.

    Example: rovebench run --data photos --loss triplet,arcface --seeds 3 --out runs/first
    """
    given = dict(locals())
    from rovebench_ray.config_file import read_config

    flags = {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in given.items()
        if name not in ("file", "as_json")
    }
    run_and_show(read_config(file, flags), as_json=as_json)


def run_and_show(config: "SweepConfig", *, as_json: bool) -> None:
    from rovebench.report.terminal import print_results
    from rovebench.tracking.mlflow_runs import tracking_uri
    from rovebench_ray.sweep import run_sweep

    results = run_sweep(config, stderr)
    if as_json:
        print_json(results)
    else:
        print_results(results, stdout)
    stderr.print(f"Report: {Path(config.out, 'report.html')}", soft_wrap=True)
    if (uri := tracking_uri(Path(config.out))).startswith("sqlite"):
        stderr.print(f"MLflow: mlflow ui --backend-store-uri {shlex.quote(uri)}", soft_wrap=True)
    if results["failures"]:
        raise typer.Exit(1)
