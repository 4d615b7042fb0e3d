"""The only internal names that these tests use. When one moves, change its import here."""

from dataclasses import fields

from rovebench.cli.app import app
from rovebench.workflows.classification.config import ClassifyConfig
from rovebench.workflows.sweep.config import SweepConfig
from rovebench_ray.submission.queue import JobState


def typer_app():
    return app


def default_settings():
    """The YAML names and their defaults, which the flags leave as None."""
    kinds = {"run": SweepConfig, "classify": ClassifyConfig}
    return {name: kind(data=".", out=".").model_dump(mode="json") for name, kind in kinds.items()}


def job_fields():
    """What the `job` commands print with --json, which only a cluster could show."""
    return [field.name for field in fields(JobState)]
