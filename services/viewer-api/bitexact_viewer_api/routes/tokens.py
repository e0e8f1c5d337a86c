"""API tokens. All of these need the role `admin`."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, ConfigDict, Field

from bitexact_viewer_api.context import Admin, Services
from bitexact_viewer_api.responses import answer, documented
from bitexact_viewer_api.roles import Role
from bitexact_viewer_api.tokens import NAME_PATTERN, NewToken, Token

router = APIRouter(prefix="/tokens", tags=["tokens"])


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=NAME_PATTERN)
    role: Role


class TokenList(msgspec.Struct):
    tokens: list[Token]


@router.get("", responses=documented(TokenList))
async def list_tokens(services: Services, _caller: Admin) -> Response:
    """Every token's name and role, revoked ones too."""
    return answer(TokenList(await services.tokens.all()))


@router.post("", status_code=201, responses=documented(NewToken, status=201))
async def create_token(services: Services, _caller: Admin, request: TokenRequest) -> Response:
    """A new token. Its secret is in this answer and nowhere else."""
    return answer(await services.tokens.create(request.name, request.role), 201)


@router.post("/{name}/revoke", responses=documented(Token))
async def revoke_token(
    services: Services, _caller: Admin, name: Annotated[str, Path(pattern=NAME_PATTERN)]
) -> Response:
    """End a token at once."""
    return answer(await services.tokens.revoke(name))
