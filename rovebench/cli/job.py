"""The `rovebench job` group of commands."""

import json
import logging
import os
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rovebench.cli.output import JsonFlag, print_json, stderr, stdout
from rovebench.errors import InputError, RovebenchError

if TYPE_CHECKING:
    from rovebench_ray.submission.plan import Plan
    from rovebench_ray.submission.queue import JobQueue, JobState

logger = logging.getLogger(__name__)

job = typer.Typer(no_args_is_help=True, help="Run sweeps on a Ray cluster or on Kubernetes.")

_SETTLING_SECONDS = 60  # for a job's status to follow its log's end, or a request to stop


def _where(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Cluster", show_default=False)


Name = Annotated[str, typer.Argument(help="The job, as submit or list names it.")]
Address = Annotated[
    str | None, _where("Ray's dashboard. Default: RAY_API_SERVER_ADDRESS, else Kubernetes.")
]
Namespace = Annotated[str | None, _where("Default: the context's.", "--namespace", "-n")]
Context = Annotated[str | None, _where("Of the kubeconfig. Default: the current one.")]
Follow = Annotated[
    bool, typer.Option("--follow", "-f", help="Print the log to its end; exit 1 if the job fails.")
]


def _queue(address: str | None, *kubernetes: str | None) -> "JobQueue":
    if address and any(kubernetes):
        raise InputError("Give --address for Ray's job API, or the flags for Kubernetes; not both.")
    if not any(kubernetes):
        address = (
            address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS")
        )
    if address:
        from rovebench_ray.submission.ray_queue import RayQueue

        return RayQueue(address)
    from rovebench_ray.submission.kubernetes_queue import KubernetesQueue

    return KubernetesQueue(*kubernetes)


def _settled(queue: "JobQueue", name: str) -> "JobState":
    deadline = time.monotonic() + _SETTLING_SECONDS
    while (state := queue.job(name)).active and time.monotonic() < deadline:
        time.sleep(0.5)
    return state


def _follow(queue: "JobQueue", name: str, *, as_json: bool = False) -> "JobState":
    for text in queue.logs(name, follow=True):
        print(text, end="", flush=True, file=sys.stderr if as_json else sys.stdout)
    state = _settled(queue, name)
    if state.active:
        raise RovebenchError(f"The log broke off, but {name} is {state.status}. Follow it again.")
    stderr.print(f"The job {name} {'was ' if state.status == 'stopped' else ''}{state.status}.")
    return state


def _preview(plan: "Plan", *, as_json: bool) -> None:
    for each in plan.uploads:
        logger.warning(
            "This job needs %d files in %s. A dry run does not upload them.",
            *(len(each.missing), each.place),
        )
    if as_json:
        print_json(plan.manifest)
    else:
        print(plan.as_yaml(), end="")


@job.command()
def submit(
    file: Annotated[Path, typer.Argument(help="A sweep's YAML file, as for rovebench run.")],
    name: Annotated[
        str | None, typer.Option(help="Default: the file's name and a hash of the sweep.")
    ] = None,
    upload: Annotated[
        bool, typer.Option(help="Upload a local dataset and backbone, unless they are there.")
    ] = True,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the job and print its manifest; send nothing.")
    ] = False,
    follow: Follow = False,
    address: Address = None,
    namespace: Namespace = None,
    context: Context = None,
    cluster: Annotated[str | None, _where("The RayCluster, if there are several.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Send a sweep to a cluster, with its dataset and loss files, and print the job's name.

    The same command continues a sweep that was stopped or lost.

    Example: rovebench job submit sweep.yaml --namespace rovebench --follow
    """
    from rovebench_ray.submission.plan import plan_job
    from rovebench_ray.submission.queue import NoClusterError

    try:
        queue = _queue(address, namespace, context, cluster)
    except NoClusterError:
        if not dry_run:
            raise
        from rovebench_ray.submission.kubernetes_queue import UnseenCluster

        unseen = UnseenCluster(namespace, cluster or "rovebench-ray")
        return _preview(plan_job(file, unseen, name=name, upload=upload), as_json=as_json)
    plan = plan_job(file, queue, name=name, upload=upload)
    if dry_run:
        return _preview(plan, as_json=as_json)
    for each in plan.uploads:
        each.send()
    queue.submit(plan.manifest)
    stderr.print(f"Submitted {plan.name}. Its results go to {plan.order.storage}", soft_wrap=True)
    state = _follow(queue, plan.name, as_json=as_json) if follow else queue.job(plan.name)
    if as_json:
        print_json(asdict(state))
    elif not follow:
        print(plan.name)
    if follow and state.status != "succeeded":
        raise typer.Exit(1)
    return None


@job.command()
def status(
    name: Name,
    address: Address = None,
    namespace: Namespace = None,
    context: Context = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how a job stands, and where its results are.

    Example: rovebench job status sweep-3fa9c1d2 --namespace rovebench
    """
    _show(_queue(address, namespace, context, None).job(name), as_json=as_json)


def _show(state: "JobState", *, as_json: bool) -> None:
    if as_json:
        print_json(asdict(state))
    else:
        print("\n".join(f"{key:<8} {value}" for key, value in asdict(state).items() if value))


@job.command()
def logs(
    name: Name,
    follow: Follow = False,
    address: Address = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print what a job has written. Ctrl-C ends the printing, not the job.

    Example: rovebench job logs sweep-3fa9c1d2 --follow
    """
    queue = _queue(address, namespace, context, None)
    if not follow:
        sys.stdout.writelines(queue.logs(name, follow=False))
    elif _follow(queue, name).status != "succeeded":
        raise typer.Exit(1)


@job.command()
def stop(
    name: Name,
    address: Address = None,
    namespace: Namespace = None,
    context: Context = None,
    as_json: JsonFlag = False,
) -> None:
    """Stop a job. Its finished trials and checkpoints stay, for the next submit to go on from.

    Example: rovebench job stop sweep-3fa9c1d2
    """
    queue = _queue(address, namespace, context, None)
    if (state := queue.job(name)).active:
        queue.stop(name)
        try:
            state = _settled(queue, name)
        except InputError:  # Kubernetes keeps no record of a stopped job
            state = replace(state, status="stopped", message="")
    else:
        stderr.print(f"The job {name} has ended already.")
    _show(state, as_json=as_json)


@job.command("list")
def list_jobs(
    address: Address = None,
    namespace: Namespace = None,
    context: Context = None,
    as_json: JsonFlag = False,
) -> None:
    """List the cluster's jobs, the newest last.

    Example: rovebench job list --address http://127.0.0.1:8265
    """
    jobs = _queue(address, namespace, context, None).jobs()
    jobs.sort(key=lambda state: (state.started is None, state.started, state.name))
    if as_json:
        print_json({"jobs": [asdict(state) for state in jobs]})
        return
    rows = [("NAME", "STATUS", "STARTED", "RESULTS")]
    rows += [(s.name, s.status, s.started or "-", s.results or "-") for s in jobs]
    width = max(len(row[0]) for row in rows)
    for row in rows:  # never cut to the terminal's width, so that names can be copied
        print("{:<{}}  {:<9}  {:<20}  {}".format(row[0], width, *row[1:]))


@job.command(hidden=True)
def describe() -> None:
    """On the head: print the settings that submit needs, on one line."""
    variables = {"storage": "ROVEBENCH_STORAGE", "nodes": "ROVEBENCH_RAY_NODES"}
    print(json.dumps({key: os.environ.get(name) for key, name in variables.items()}))


@job.command(hidden=True)
def run() -> None:
    """On the head: run the sweep that submit sent."""
    from rovebench.report.terminal import print_results
    from rovebench_ray.submission.entry import ordered_sweep
    from rovebench_ray.sweep import run_sweep

    with ordered_sweep() as config:
        results = run_sweep(config, stderr)
    print_results(results, stdout)
    print(f"Results: {config.storage}")
    if results["failures"]:
        raise typer.Exit(1)
