"""Routes that need a bearer token."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import SecretStr

from rovebench_service.fields import is_upload

Authenticate = Callable[[str], object]  # from a token to its holder, or to None or False

_BEARER = HTTPBearer(auto_error=False, scheme_name="token")


def equals(expected: SecretStr) -> Callable[[str], bool]:
    return lambda token: hmac.compare_digest(token.encode(), expected.get_secret_value().encode())


def guarded_router(
    authenticate: Authenticate,
    *,
    prefix: str = "",
    check_json: Callable[[bytes], None] | None = None,
) -> APIRouter:
    """Return a router whose routes find the token's holder in `request.state.caller`.

    `check_json` sees any body but an upload before it is parsed, which takes many times its size.
    """

    # A dependency would run only after FastAPI had read and parsed a stranger's whole upload.
    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                given = await _BEARER(request)
                caller = await run_in_threadpool(authenticate, given.credentials) if given else None
                if not caller:
                    fault = "The token is wrong or revoked" if given else "A token is needed"
                    advice = "Send a valid one in the header `Authorization: Bearer TOKEN`."
                    raise HTTPException(401, f"{fault}. {advice}", {"WWW-Authenticate": "Bearer"})
                request.state.caller = caller
                if check_json and not is_upload(request):
                    check_json(await request.body())
                return await handle(request)

            return guarded

    return APIRouter(prefix=prefix, route_class=GuardedRoute, dependencies=[Depends(_BEARER)])
