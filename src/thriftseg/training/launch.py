"""Starts a training stage's ranks with torchrun."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import tempfile

from thriftseg.runtime.host import usable_cores

STORE_VARIABLE = "THRIFTSEG_STORE"
PR_SET_PDEATHSIG = 1


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def die_with_parent(number: int = signal.SIGKILL) -> None:
    """A killed torchrun, DVC or stage would otherwise leave its children running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, number)


def local_ranks() -> int:
    """One for each visible GPU. Zero means that this process trains alone, on the CPU."""
    if "THRIFTSEG_RANKS" in os.environ:
        return int(os.environ["THRIFTSEG_RANKS"])
    import torch

    return max(torch.cuda.device_count(), int("THRIFTSEG_TORCHRUN" in os.environ))


def launch(ranks: int, arguments: list[str]) -> int:
    """Runs a script under torchrun and returns its exit status."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {"OMP_NUM_THREADS": str(max(1, usable_cores() // ranks))}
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
        command = [*on_each_node, sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command += [*meeting, *arguments]
        torchrun = subprocess.Popen(command, env=environment | dict(os.environ), preexec_fn=die_with_parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches torchrun by itself
        signal.signal(signal.SIGTERM, lambda *_: torchrun.terminate())
        return torchrun.wait()
