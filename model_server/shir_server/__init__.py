"""The model server: FastAPI over `Engine`.

`app` has the routes, and `commands` adds those of the command line. `guard` checks each request,
and `process` starts and stops the server.
"""

from shir_server.process import serve

__all__ = ["serve"]
