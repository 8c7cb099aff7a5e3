"""Two processes on this machine, which talk over the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOOPBACK = next(name for _, name in socket.if_nameindex() if name.lower().startswith("lo"))
# For a script's first line, where a library gives each local rank a device of its own.
AS_TWO_NODES = 'import os; os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1", GROUP_RANK=os.environ["RANK"])'


def run_together(*commands):
    variables = {"GLOO_SOCKET_IFNAME": LOOPBACK, "CLGEN_VISIBLE_DEVICES": "0", "PYTHONPATH": str(ROOT)}
    processes = [subprocess.Popen([sys.executable, *map(str, each)], env=os.environ | variables) for each in commands]
    try:
        for process in processes:
            assert process.wait(300) == 0
    finally:
        for process in processes:
            process.terminate()


def torchrun(*arguments):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    run_together([*launcher.split(), "--local-addr", "127.0.0.1", *arguments])
