"""Processes that form one gloo group on loopback, and run functions for the tests."""

import datetime
import multiprocessing
import os
import pickle
import tempfile
import traceback
from multiprocessing.connection import wait

TIMEOUT_SECONDS = 600


class Ranks:
    """Starts its processes when first used, and afresh after a failure."""

    def __init__(self, size, preload=()):
        self.size = size
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["shardplan.torch", *preload])
        self._workers = {}

    def run(self, function, *args):
        """Calls `function(*args)` on every rank, and returns the results by rank."""
        if not self._workers:
            self._start()
        try:
            for connection in self._workers:
                connection.send_bytes(pickle.dumps((function, args)))
            results = {}
            while waiting := self._workers.keys() - results.keys():
                ready = wait(waiting, TIMEOUT_SECONDS)
                assert ready, "the ranks hang"
                failure, results[ready[0]] = ready[0].recv()
                assert not failure, failure
            return [results[connection] for connection in self._workers]
        except BaseException:
            self.close()
            raise

    def close(self):
        if not self._workers:
            return
        for process in self._workers.values():
            process.kill()
            process.join()
        self._workers = {}
        self._folder.cleanup()

    def _start(self):
        self._folder = tempfile.TemporaryDirectory()
        for rank in range(self.size):
            ours, theirs = self._context.Pipe()
            arguments = (theirs, rank, self.size, f"file://{self._folder.name}/store")
            self._workers[ours] = self._context.Process(target=_serve, args=arguments, daemon=True)
            self._workers[ours].start()
            theirs.close()


def _serve(connection, rank, size, store):
    import torch
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=TIMEOUT_SECONDS)
    dist.init_process_group("gloo", store, timeout, size, rank)
    while True:
        function, args = pickle.loads(connection.recv_bytes())
        try:
            connection.send((None, function(*args)))
        except BaseException:
            connection.send((f"on rank {rank}: {traceback.format_exc()}", None))
