"""How a command asks the library's running server, so that it need not load the networks.

Importing httpx and the API's types would take longer than the answer, so this uses neither.
"""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from napari_shir.api.discovery import ServerAddress, ServerDiscovery

_ALIVE_WITHIN_S = 2


def ask_running_server(
    root: Path, command: str, slide: Path | None, fields: Mapping[str, Any]
) -> dict[str, Any] | None:
    """Return the reply of this user's server to a command, or None if the caller must do the work.

    That is so if no server runs, if the library does not list `slide`, or if the request fails for
    any reason. The caller then meets a mistake itself, and reports it as it does with no server.
    """
    with suppress(OSError, ValueError):
        if (address := ServerDiscovery(root).address()) is None:
            return None
        from napari_shir.library.catalogue.locations import listed_slide_id

        file = slide and slide.resolve()
        slide_id = file and listed_slide_id(root.resolve(), file)
        if file and not slide_id:
            return None
        reply = _post(address, f"/v1/commands/{command}", {"slide_id": slide_id, **fields})
        # A library that was copied with its slides lists each of them in two places.
        if reply and reply["slide"] == (file and str(file)):
            return dict(reply["result"])
    return None


def _post(address: ServerAddress, route: str, body: Mapping[str, Any]) -> Any:
    from http.client import HTTPConnection, HTTPException

    headers = {"Authorization": f"Bearer {address.token}", "Content-Type": "application/json"}
    host = address.url.removeprefix("http://")
    with suppress(HTTPException), closing(HTTPConnection(host, timeout=_ALIVE_WITHIN_S)) as http:
        http.request("GET", "/health")  # a suspended server still accepts connections
        http.getresponse().read()
        if http.sock:
            http.sock.settimeout(None)  # a whole slide may take minutes
        http.request("POST", route, json.dumps(body, allow_nan=False).encode(), headers)
        if (response := http.getresponse()).status == 200:
            return json.load(response)
    return None
