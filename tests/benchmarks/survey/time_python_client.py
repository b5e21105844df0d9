"""Prints the median milliseconds of the call on standard input. Arguments: ADDRESS METHOD."""

import contextlib
import statistics
import sys
import time

import shardplan
from shardplan import v1

address, method = sys.argv[1:]
request_type = {
    "partition": v1.PartitionRequest,
    "redistribute": v1.RedistributeRequest,
    "autotune": v1.AutoTuneRequest,
}[method]
request = request_type.FromString(sys.stdin.buffer.read())
with shardplan.Client(address, timeout=300) as client:
    call = getattr(client, method)
    with contextlib.suppress(shardplan.InvalidArgumentError):
        call(request_type())  # Opens the connection.
    times = []
    while sum(times) < 0.25 and len(times) < 21:
        start = time.perf_counter()
        call(request)
        times.append(time.perf_counter() - start)
print(1e3 * statistics.median_high(times))
