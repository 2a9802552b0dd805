"""Starts a stage's ranks with torchrun."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import tempfile

from thriftseg.errors import ThriftsegError
from thriftseg.runtime.host import shared_memory, usable_cores

STORE_VARIABLE = "THRIFTSEG_STORE"
NCCL_SHARED_BYTES = 2**29
PR_SET_PDEATHSIG = 1


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def die_with_parent(number: int = signal.SIGKILL) -> None:
    """A killed torchrun, DVC or stage would otherwise leave its children running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, number)


def local_ranks() -> int:
    """One for each visible GPU. Zero means that the CPU's cores are shared out as the work needs."""
    from thriftseg.runtime.gpus import visible_gpus  # brings torch

    gpus = visible_gpus()
    ranks = int(os.environ.get("THRIFTSEG_RANKS", gpus.count if gpus else "THRIFTSEG_TORCHRUN" in os.environ))
    if gpus and ranks > gpus.count:
        raise ThriftsegError(f"THRIFTSEG_RANKS is {ranks}, but each rank needs a GPU, and there are {gpus.count}")
    return ranks


def launch(ranks: int, arguments: list[str], threads: int | None = None) -> int:
    """Runs a script under torchrun and returns its exit status. `threads` are each rank's."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {"OMP_NUM_THREADS": str(max(1, usable_cores() // ranks))}
        if shared_memory() < NCCL_SHARED_BYTES:
            environment["NCCL_SHM_DISABLE"] = "1"
        if cluster := os.environ.get("THRIFTSEG_TORCHRUN"):
            meeting = shlex.split(cluster)
        else:
            # torchrun's TCP stores listen on every interface, so the ranks of one machine meet through files.
            meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/agent"]
            loopback = "lo" if sys.platform == "linux" else "lo0"
            environment |= {
                STORE_VARIABLE: f"file://{folder}/ranks",
                "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
                "GLOO_SOCKET_IFNAME": loopback,
                "NCCL_SOCKET_IFNAME": loopback,
            }
        on_each_node = shlex.split(os.environ.get("THRIFTSEG_NODE_LAUNCHER", ""))
        command = [*on_each_node, sys.executable, "-m", "thriftseg.training.torchrun", f"--nproc-per-node={ranks}"]
        command += [*meeting, *arguments]
        environment |= dict(os.environ) | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        torchrun = subprocess.Popen(command, env=environment, preexec_fn=die_with_parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches torchrun by itself
        signal.signal(signal.SIGTERM, lambda *_: torchrun.terminate())
        return torchrun.wait()
