"""Who holds a token. A submitter's is random, so a plain hash is as good as a slow one."""

import hashlib
import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import SecretStr

from rovebench.errors import InputError, RovebenchError
from rovebench.names import spelling_key
from rovebench_leaderboard.forms import NewToken, Token
from rovebench_leaderboard.tables import tokens
from rovebench_leaderboard.views import NotFoundError
from rovebench_service.tokens import equals


class ForbiddenError(RovebenchError):
    """The token is valid, but may not do this."""


@dataclass(frozen=True)
class Caller:
    name: str
    is_operator: bool = False


OPERATOR = Caller("operator", is_operator=True)


class Tokens:
    def __init__(self, engine: sa.Engine, operator_token: SecretStr) -> None:
        self._engine, self._is_operator = engine, equals(operator_token)

    def holder(self, secret: str) -> Caller | None:
        if self._is_operator(secret):
            return OPERATOR
        valid = (tokens.c.digest == _digest(secret)) & tokens.c.revoked.is_(None)
        with self._engine.connect() as db:
            name = db.scalar(sa.select(tokens.c.submitter).where(valid))
        return Caller(name) if name else None

    def operator(self, secret: str) -> Caller | None:
        caller = self.holder(secret)
        if caller and not caller.is_operator:
            raise ForbiddenError("Only the operator may do this. Use the operator's token.")
        return caller

    def create(self, submitter: str) -> NewToken:
        """Add a token. A known name in another spelling is that submitter, with their entries."""
        if spelling_key(submitter) == OPERATOR.name:
            raise InputError("The name 'operator' is the operator's. Choose another.")
        secret = f"rove_{secrets.token_urlsafe(32)}"
        with self._engine.begin() as db:
            known = {spelling_key(name): name for name in db.scalars(sa.select(tokens.c.submitter))}
            new = tokens.insert().values(
                submitter=known.get(spelling_key(submitter), submitter),
                digest=_digest(secret),
                created=time.time(),
            )
            return NewToken(**db.execute(new.returning(tokens)).one()._mapping, secret=secret)

    def all(self) -> list[Token]:
        with self._engine.connect() as db:
            return [Token(**row._mapping) for row in db.execute(tokens.select().order_by("id"))]

    def revoke(self, token_id: int) -> Token:
        revoking = tokens.update().where(tokens.c.id == token_id)
        revoking = revoking.values(revoked=sa.func.coalesce(tokens.c.revoked, time.time()))
        with self._engine.begin() as db:
            if not (row := db.execute(revoking.returning(tokens)).first()):
                raise NotFoundError(f"There is no token {token_id}. List the tokens for their ids.")
        return Token(**row._mapping)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
