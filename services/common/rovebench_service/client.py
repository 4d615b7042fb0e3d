"""HTTP to a service, with retries. Imports no web framework."""

import logging
import re
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import httpx
import tenacity

from rovebench.errors import InputError, RovebenchError
from rovebench_service.jobs.job import Job, UnavailableError
from rovebench_service.settings import checked_token

logger = logging.getLogger(__name__)

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_BAD_INPUT_STATUSES = (400, 409, 413, 415, 422)


class ServiceClient:
    """Retries with backoff for `patience` seconds, so every request must be safe to repeat."""

    service = "rovebench"

    def __init__(self, url: str, token: str | None = None, *, patience: float = 120) -> None:
        try:
            address = httpx.URL(url.strip().rstrip("/"))
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(
                f"{url!r} is not an address of the {self.service} service. Give http://HOST:PORT."
            )
        self.url, self.patience = str(address), patience
        self._token = checked_token(token) if token else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_http"}

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    @cached_property
    def _http(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=httpx.Timeout(120, connect=5)
        )

    def request(
        self, method: str, path: str, *, patience: float | None = None, **options: Any
    ) -> httpx.Response:
        """Return a successful response, or raise the service's own message."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_random_exponential(0.2, max=10),
            stop=tenacity.stop_after_delay(self.patience if patience is None else patience),
            reraise=True,
        )
        return retrying(self._request_once, method, path, options)

    def _request_once(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise UnavailableError(
                f"The {self.service} service at {self.url} does not answer "
                f"({str(error) or type(error).__name__}). Check the address, and that it runs."
            ) from None
        if response.is_success:
            return response
        try:
            detail = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"{response.reason_phrase}. Check the address."
        raise self._error(response, detail)

    def _error(self, response: httpx.Response, detail: str) -> RovebenchError:
        status = response.status_code
        if status in _BAD_INPUT_STATUSES:
            return InputError(detail)
        kind = UnavailableError if status in _PASSING_STATUSES else RovebenchError
        return kind(f"The {self.service} service at {self.url} answered {status}: {detail}")


class JobClient(ServiceClient):
    """A client of the routes that `jobs.routes` adds."""

    def check(self) -> None:
        """Raise at once unless this is the right service, it is ready, and it takes the token."""
        response = self.request("GET", "/v1/service", patience=0, timeout=10)
        if not re.search(f'"service": ?"{self.service}"', response.text):
            raise RovebenchError(f"{self.url} is not the {self.service} service. Check the port.")

    def job(self, job_id: str) -> Job:
        return Job.model_validate_json(self.request("GET", self._path(job_id)).content)

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate_json(self.request("POST", self._path(job_id, "cancel")).content)

    def wait(self, job_id: str) -> Job:
        """Return the job once it has succeeded. Raise its error if it ends in another way."""
        pauses = _pauses()
        while not (job := self.job(job_id)).has_ended:
            time.sleep(next(pauses))
        for warning in job.warnings:
            logger.warning("%s", warning)
        if job.cause == "input":
            raise InputError(job.error)
        if job.state != "succeeded":
            ending = f"failed. {job.error}" if job.error else "was cancelled."
            raise RovebenchError(f"Job {job.id} of the {self.service} service {ending}")
        return job

    def _submit(self, **options: Any) -> Job:
        return Job.model_validate_json(self.request("POST", "/v1/jobs", **options).content)

    def _path(self, job_id: str, *rest: str) -> str:
        return "/".join(["/v1/jobs", quote(job_id, safe=""), *rest])


def _pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(pause * 1.3, 3)
