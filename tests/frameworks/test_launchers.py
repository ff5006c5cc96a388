"""Ranks under the real torchrun and mpirun, on loopback."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.frameworks.conftest import TORCHRUN
from tests.frameworks.verdicts import assert_clean, assert_located

MPIRUN = ["mpirun", "-n", "2", "--oversubscribe", "--host", "localhost:2", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN += ["--allow-run-as-root"] * (os.geteuid() == 0)


@pytest.fixture
def rendezvous():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}


def test_torchrun_stops_at_max_steps_and_passes(samebits, factors, program):
    program("ranks.py")
    assert_clean(samebits.audit(*factors("none"), "--max-steps", 3, "--", *TORCHRUN, "train.py", status=0))


def test_mpirun_ranks_that_share_a_seed_are_found(samebits, factors, program, rendezvous):
    rules, lines = program("ranks.py", planted=True)
    report = samebits.audit(*factors("none"), "--", *MPIRUN, "python", "train.py", env=rendezvous, status=1)
    assert_located(report, rules, lines, most=1)


@pytest.mark.slow
def test_mpirun_passes(samebits, program, rendezvous):
    program("ranks.py")
    assert_clean(samebits.audit("--", *MPIRUN, "python", "train.py", env=rendezvous, status=0))


def test_traces_of_two_nodes_are_audited_together(samebits, program, rendezvous):
    rules, lines = program("ranks.py", planted=True)

    def run_node(node):
        launcher = ["torchrun", "--nnodes", 2, "--node-rank", node, "--local-addr", "127.0.0.1"]
        launcher += ["--master-addr", "127.0.0.1", "--master-port", rendezvous["MASTER_PORT"]]
        samebits.run("--trace", f"node{node}", "--", *launcher, "train.py")

    with ThreadPoolExecutor(2) as nodes:
        list(nodes.map(run_node, range(2)))
    assert_clean(samebits.audit("node0", status=0))
    assert_located(samebits.audit("node0", "node1", status=1), rules, lines, most=1)
