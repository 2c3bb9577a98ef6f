"""The model server's client, with Engine's interface."""

import inspect
import os
import secrets
from collections.abc import Callable, Sequence
from functools import update_wrapper
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from napari_shir import errors
from napari_shir.api import types
from napari_shir.api.discovery import ServerAddress, ServerDiscovery
from napari_shir.api.types import Failure, PrefetchRequest, Recommender, Status
from napari_shir.errors import ServerError
from napari_shir.paths import View

_AT_ONCE_TIMEOUT_S = 30

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply", bound=BaseModel)


def _post(
    route: str, method: Callable[Concatenate[Recommender, Arguments], Reply], body: type[BaseModel]
) -> Callable[Concatenate["Client", Arguments], Reply]:
    """Turn a method of `Recommender` into one that posts its arguments as the fields of `body`."""
    signature = inspect.signature(method)
    reply: type[Reply] = signature.return_annotation

    def ask(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        fields = signature.bind(self, *args, **kwargs).arguments
        del fields["self"]
        return reply.model_validate_json(self._send("POST", route, body(**fields)))

    return update_wrapper(ask, method)


class Client:
    """Asks a model server over HTTP, without loading torch.

    Its methods take, return and raise what `Engine`'s of the same names do. They also raise
    `ServerError` if the server fails or does not answer.

    Args:
        url: The server's address.
        token: The token in its address file.
    """

    def __init__(self, url: str, token: str) -> None:
        self.url, self._name = url, secrets.token_hex(8)  # the server keeps each name's prefetch
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            trust_env=False,  # a proxy from the environment must not see paths or the token
        )

    @classmethod
    def for_library(
        cls, root: str | os.PathLike[str], address_file: Path | None = None
    ) -> "Client":
        """Connect to a library's server.

        Args:
            root: The library's folder.
            address_file: A copy of the address file of a server on another machine. By default, it
                joins the server that this user runs here.

        Returns:
            A client of that server.

        Raises:
            ServerError: No server is serving the library, or the file is not of one that is.
        """
        root = Path(root)
        if address_file:
            address = ServerAddress.read(address_file, root)
        elif running := ServerDiscovery(root).address():
            address = running
        else:
            raise ServerError(f"No server is serving {root}. Start one with `shir serve`.")
        return cls(address.url, address.token)

    recommend = _post("/v1/recommend", Recommender.recommend, types.RecommendRequest)
    similar_regions = _post("/v1/regions", Recommender.similar_regions, types.RegionRequest)
    evidence = _post("/v1/evidence", Recommender.evidence, types.EvidenceRequest)
    telling_places = _post("/v1/places", Recommender.telling_places, types.PlacesRequest)

    def prefetch(self, views: Sequence[View], *, client: str = "") -> None:
        """Have the server encode views, by default as a client of its own. See `Engine`'s."""
        request = PrefetchRequest(views=tuple(views), client=client or self._name)
        self._send("POST", "/v1/prefetch", request, _AT_ONCE_TIMEOUT_S)

    def prepare(self) -> Status:
        """Have the server load its models and index now. See `Engine.prepare`."""
        return Status.model_validate_json(self._send("POST", "/v1/prepare"))

    def status(self) -> Status:
        """Report what the server has loaded and is doing. See `Engine.status`."""
        reply = self._send("GET", "/v1/status", timeout_s=_AT_ONCE_TIMEOUT_S)
        return Status.model_validate_json(reply)

    def close(self) -> None:
        """Close the connections. The server keeps running."""
        self._http.close()

    def _send(
        self, method: str, route: str, body: BaseModel | None = None, timeout_s: float | None = None
    ) -> bytes:
        """Send a request. By default it has no timeout, as it may have to wait for indexing."""
        try:
            content = body.model_dump_json() if body else None
            response = self._http.request(method, route, content=content, timeout=timeout_s)
        except httpx.HTTPError as error:
            raise ServerError(f"The model server at {self.url} did not answer: {error}.") from error
        if response.is_success:
            return response.content
        try:
            failure = Failure.model_validate_json(response.content)
        except ValidationError:
            raise ServerError(
                f"The model server failed with status {response.status_code}. See its log."
            ) from None
        raise errors.BY_NAME.get(failure.error, errors.ShirError)(failure.message)
