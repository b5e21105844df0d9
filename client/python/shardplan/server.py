"""A server that lasts as long as a script needs it."""

import contextlib
import os
import select
import shutil
import subprocess
from collections.abc import Iterator

from shardplan.client import Client

_START_SECONDS = 60
_READY = "Serving gRPC on "
# The shell becomes the server. Its child stops the server on a line of input, or at the input's
# end, which also comes when this process is killed.
_STOP_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill $$) >/dev/null 2>&1 & exec "$@"'


@contextlib.contextmanager
def local_server(
    program: str | os.PathLike[str] | None = None, *, timeout: float = 60.0
) -> Iterator[Client]:
    """Starts a server on a free loopback port, and yields its client.

    `program` defaults to $SHARDPLAN_SERVER, or else to shardplan-server on the PATH.
    """
    name = os.fspath(program or os.environ.get("SHARDPLAN_SERVER") or "shardplan-server")
    path = shutil.which(name)
    if path is None:
        raise FileNotFoundError(
            f"cannot find the program {name!r}: build it with `./dev build`, then put "
            "build/bin on the PATH or set SHARDPLAN_SERVER to its path"
        )
    command = [path, "--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0", "--drain_delay=0"]
    with subprocess.Popen(
        ["/bin/sh", "-c", _STOP_WITH_PARENT, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        assert process.stdin and process.stdout
        try:
            spoke, _, _ = select.select([process.stdout], [], [], _START_SECONDS)
            line = process.stdout.readline().decode(errors="replace") if spoke else ""
            if not line.startswith(_READY):
                raise RuntimeError(f"{path} did not start; its standard error may say why")
            address = line.removeprefix(_READY).split()[0]
            with Client(address, timeout=timeout) as client:
                yield client
        finally:
            # Closing the pipe is not enough: forked workers hold it open.
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"\n")
