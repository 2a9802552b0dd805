"""A `cuda:0` that computes on the CPU. It refuses mixed devices, and notes what would stall a GPU or fill its memory.

It shows nothing of NCCL, or of CUDA's rounding or speed. It needs a CUDA build of torch, whose private API it uses, and
no real GPU. It can't be undone, so it is for a process of its own.
"""

import os
import sys
import threading
import weakref
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # before CUDA looks available
import torch.utils.checkpoint
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

VARIABLE = "THRIFTSEG_SIMULATED_GPU"
"""`bf16` or `fp16`. Child processes of the benchmarks read it too."""
CAPABILITIES = {"bf16": (8, 0), "fp16": (7, 5)}
CPU, aten = torch.device("cpu"), torch.ops.aten
MAY_MIX = {aten.copy_, aten.index, aten.index_put_, aten._index_put_impl_}
STALLS = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.masked_select,
    aten.unique_consecutive,
    aten._unique2,
    aten.equal,
}

syncs = Counter()
"""By the file of thriftseg that caused them."""


class Memory:
    def __init__(self) -> None:
        self.used = self.peak = 0
        self._known = set()

    def note(self, storage) -> None:
        if (key := storage._cdata) not in self._known:
            self._known.add(key)
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
            weakref.finalize(storage, self._free, key, storage.nbytes())

    def _free(self, key: int, size: int) -> None:
        self._known.discard(key)
        self.used -= size

    def reset_peak(self) -> None:
        self.peak = self.used


memory = Memory()


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    claims = torch.device("cuda:0")

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device="cuda:0", dispatch_device=True)
        self.held = held
        memory.note(held.untyped_storage())
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.held.untyped_storage()

    def __reduce_ex__(self, protocol):  # torch.save
        return self.held.__reduce_ex__(protocol)


class _Mode(TorchDispatchMode):
    """Catches device="cuda", where no argument is an OnGpu yet."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _held(value):
    return value.held if isinstance(value, OnGpu) else value


def _caller() -> str:
    frame = sys._getframe()
    while frame and "/thriftseg/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_code.co_filename.rpartition("/thriftseg/")[2] if frame else "?"


def _run(op, args, kwargs):
    if op is torch.ops.prim.device.default:
        return OnGpu.claims
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    from_gpu, target, name = any(isinstance(t, OnGpu) for t in tensors), kwargs.get("device"), op.overloadpacket
    to_gpu = from_gpu if target is None else target.type != "cpu"
    if not (from_gpu or to_gpu):
        return op(*args, **kwargs)
    mixed = from_gpu and any(not isinstance(t, OnGpu) and t.ndim for t in tensors)
    if mixed and (name not in MAY_MIX or (name is not aten.copy_ and not isinstance(args[0], OnGpu))):
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    crosses = mixed or (name is aten._to_copy and from_gpu != to_gpu and not kwargs.get("non_blocking"))
    if crosses or name in STALLS or (name is aten.index and any(t.dtype == torch.bool for t in tensors[1:])):
        syncs[_caller()] += 1
    given = {id(_held(t)): t for t in tensors}  # an in-place op returns its argument
    result = op(*tree_map(_held, args), **tree_map(_held, kwargs | ({"device": CPU} if target else {})))

    def wrap(part):
        return (
            given.get(id(part), part) if id(part) in given or not to_gpu or not torch.is_tensor(part) else OnGpu(part)
        )

    return tree_map(wrap, result)


def _attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None):
    """Choosing among CUDA's attention kernels asks the driver."""
    flash = aten._scaled_dot_product_flash_attention_for_cpu
    return flash(q.to(v.dtype), k.to(v.dtype), v, dropout_p, is_causal, attn_mask=attn_mask, scale=scale)[0]


def _backward(*args, engine=torch.autograd._engine_run_backward, **kwargs):
    """The engine asks the driver about any CUDA gradient, so meanwhile the tensors claim to be on `meta`."""
    with patch.object(OnGpu, "claims", torch.device("meta")):
        return engine(*args, **kwargs)


def _recompute(*args, run=torch.utils.checkpoint._run_fn_with_dynamo_disabled, **kwargs):
    """A forward pass inside a backward one, which autocast must see on the GPU."""
    with patch.object(OnGpu, "claims", torch.device("cuda:0")):
        return run(*args, **kwargs)


def _run_thread(thread, run=threading.Thread.run):
    """torch keeps these settings for each thread."""
    torch._C._set_only_lift_cpu_tensors(True)
    torch._C._push_on_torch_dispatch_stack(_Mode())
    try:
        run(thread)
    finally:
        torch._C._pop_torch_dispatch_stack(None)


class _Absent(_DummyBackendModule):
    def is_available(self):
        return False


def is_simulated() -> bool:
    return VARIABLE in os.environ


def in_bf16():
    """It takes the same memory as fp16, in which a CPU is far slower."""
    as_ampere = patch.object(torch.cuda, "get_device_capability", lambda *_: CAPABILITIES["bf16"])
    return as_ampere if is_simulated() else nullcontext()


def simulate_if_asked() -> None:
    if not is_simulated() or hasattr(torch, "absent"):
        return
    os.environ["THRIFTSEG_WORKERS"] = "0"
    torch._C._ensureCUDADeviceGuardSet()
    _setup_privateuseone_for_python_backend("absent", _Absent())  # so that autograd keeps no CUDA streams
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device="cuda")
    torch.__future__.set_overwrite_module_params_on_conversion(True)  # module.to("cuda")
    torch.backends.cudnn.enabled = False
    answers = dict.fromkeys(("_lazy_init", "set_device", "synchronize")) | {
        "is_available": True,
        "current_device": 0,
        "device_count": 1,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "get_arch_list": ["sm_75", "sm_80"],
        "get_device_capability": CAPABILITIES[os.environ[VARIABLE]],
        "get_device_name": "simulated GPU",
        "get_device_properties": SimpleNamespace(total_memory=16 * 2**30),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.max_memory_allocated, torch.cuda.reset_peak_memory_stats = lambda: memory.peak, memory.reset_peak
    torch.autograd._engine_run_backward = _backward
    torch.utils.checkpoint._run_fn_with_dynamo_disabled = _recompute
    torch.utils.checkpoint._allowed_determinism_checks_to_fns["default"] = lambda tensor: (tensor.shape, tensor.dtype)
    torch.nn.functional.scaled_dot_product_attention = _attention
    torch.autograd.set_multithreading_enabled(False)
    _Mode().__enter__()
    threading.Thread.run = _run_thread
