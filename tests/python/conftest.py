import os
from pathlib import Path

import pytest

import shardplan
from ranks import Ranks

ROOT = Path(__file__).parents[2]
os.environ["SHARDPLAN_SERVER"] = str(ROOT / "build/bin/shardplan-server")
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def client():
    with shardplan.local_server(timeout=300) as client:
        yield client


@pytest.fixture(scope="session")
def ranks():
    ranks = Ranks(4, preload=["models"])
    yield ranks
    ranks.close()
