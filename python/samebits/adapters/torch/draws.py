"""Records the seeds and draws of PyTorch's generators, and pins and perturbs them.

Wrapping Python functions would miss draws made in C++, such as dropout's. So each sampling op gets a kernel at the
BackendSelect dispatch key, which every call passes just before the device's own kernel. Draws are then seen in every
thread and from both languages, and other ops cost nothing extra.

A draw's *address* says which part of its generator's stream it read. On the CPU that is a digest of the Mersenne
Twister's state before the draw. The state is read in place where `_find_state` recognises its layout, and copied with
get_state otherwise. On CUDA it is the Philox seed and the range of offsets.

To *pin* is to replace entropy by a seed that every run of the audit shares. To *perturb* a draw is to make it as usual,
make it again from another seed, and restore the generator: the program gets other values, and later draws stay as they
were.
"""

import ctypes
import functools
import struct
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.tensors import reader, unobserved, with_digest
from samebits.recorder import sites, states, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import Generator, Origin, sequential
from samebits.recorder.hooks import Function, wrap, wrapped
from samebits.recorder.native import MASK, Address, GeneratorKind, Purpose, Redraw, SeedSource, digest_memory
from samebits.recorder.settings import Pin
from samebits.recorder.sites import Site

T = TypeVar("T")

_WHAT = "draws of PyTorch"
# Factories such as randn and rand_like end in one of these.
_SAMPLERS = (
    *("uniform_", "normal_", "normal", "random_", "bernoulli_", "bernoulli", "exponential_", "cauchy_", "log_normal_"),
    *("geometric_", "multinomial", "poisson", "binomial", "randperm", "_standard_gamma", "_sample_dirichlet"),
    *("native_dropout", "_fused_dropout", "rrelu_with_noise", "rrelu_with_noise_"),
    *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
)
_SEED_BYTES = 8  # the state begins with the seed as given, of which only the low half is used
# The layout of get_state's result for the CPU, and that of the same fields inside a generator. Fields that do not
# affect draws are skipped as padding.
_SAVED_STATE = struct.Struct("=8xiiQ624Q8xd8xi4xf?3x")
_HELD_STATE = struct.Struct("=i4xI624I4xf?3xd?")
_BEFORE_WORDS = 512  # the 624 state words begin within this many bytes of a generator's address
_MOST_PREVIEWED_BYTES = 1 << 15
_SEEDERS = ("/utils/data/sampler.py", "/utils/data/_utils/worker.py")

get_state, set_state, _manual_seed = torch.Generator.get_state, torch.Generator.set_state, torch.Generator.manual_seed


def _device_type(generator: Any) -> str:
    return "cpu" if generator is torch.default_generator else generator.device.type  # .device is slow to read


def _find_state() -> tuple[states.Part, ...] | None:
    """Finds where a CPU generator keeps its Mersenne Twister and its cached normal numbers.

    It sets a known state and searches the generator's memory for it. Returns None if the layout is unexpected.
    """
    probe = torch.Generator()
    left, position, words, single, double = 300, 325, range(0x5A170000, 0x5A170000 + 624), 0.25, 0.75
    saved = bytearray(_SAVED_STATE.pack(left, 1, position, *words, double, 1, single, True))
    try:
        with unobserved():
            set_state(probe, torch.frombuffer(saved, dtype=torch.uint8))
    except RuntimeError:
        return None
    first = states.find(probe._cdata, _BEFORE_WORDS, [struct.pack("4I", *words[:4])])
    if not first:
        return None
    start = first[0][0] - 12  # where the engine's fields after its seed begin
    held = _HELD_STATE.unpack(ctypes.string_at(probe._cdata + start, _HELD_STATE.size))
    if held != (left, position, *words, single, True, double, True):
        return None
    end = start + struct.calcsize("3I624I")
    return (start, 4), (start + 8, end - start - 8), (end + 4, 4, end + 8), (end + 12, 8, end + 20)


# Before anything is wrapped, so that the probe is not taken for one of the program's generators.
_STATE_PARTS = _find_state()


def _state(generator: Any) -> int:
    on_cpu = _device_type(generator) == "cpu"
    if on_cpu and _STATE_PARTS:
        return states.digest_parts(generator._cdata, _STATE_PARTS)
    state, skipped = get_state(generator), _SEED_BYTES if on_cpu else 0
    with torch._C.DisableTorchFunction():
        return digest_memory(state.data_ptr() + skipped, state.nbytes - skipped)


def _position(generator: Any) -> int:
    return int(generator.get_offset()) if _device_type(generator) == "cuda" else _state(generator)


def address(generator: Any, before: int, after: int) -> Address | None:
    """The part of the stream that a draw read. CUDA's generator is Philox, addressed by its seed and its offset."""
    if _device_type(generator) != "cuda":
        return sequential(before, after)
    return Address(generator.initial_seed() & MASK, 0, before, after) if after > before else None


def _default_generator(device: Any) -> Any:
    if device.type == "cpu":
        return torch.default_generator
    if device.type == "cuda" and torch.cuda.is_initialized():  # CUDA has no generators before that
        return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]
    return None


def _is_default(native: Any) -> bool:
    """Whether this is a global generator.

    It compares addresses, since a generator's device may have no index, and CUDA seeds its generators before it counts
    as initialized.
    """
    return any(native._cdata == one._cdata for one in (torch.default_generator, *torch.cuda.default_generators))


def _redispatch(op: Function, below: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    return op(keys & below, *args, **kwargs)


def _builds_module() -> bool:
    for frame in sites.stack():
        code = frame.f_code
        if code.co_filename.endswith("/nn/init.py") or code.co_name == "reset_parameters":
            return True
        if code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), torch.nn.Module):
            return True
    return False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.asked_at: Origin | None = None  # where the program asked for the deferred CUDA seeding that is running


class Draws:
    def __init__(self, recorder: Recorder, lineage: Lineage, digest_later: Callable[[Any, int], int]) -> None:
        self._digest_later, self._thread = digest_later, _Thread()
        self._recorder, self._generators, self._lineage = recorder, recorder.generators, lineage
        # A generator's Python object may be short-lived, so it is looked up by its C++ address. Its seed is kept too,
        # to notice when a new generator reuses that address.
        self._by_address: dict[int, tuple[Generator, int]] = {}
        self._initializes: dict[Site, bool] = {}
        self._samplers: weakref.WeakKeyDictionary[Any, Site] = weakref.WeakKeyDictionary()  # where each was made
        self._library: Any = None
        default = torch.default_generator
        self._default_state: Callable[[], int] = (
            functools.partial(states.digest_parts, default._cdata, _STATE_PARTS)
            if _STATE_PARTS
            else lambda: _state(default)
        )

    def pin(self) -> None:
        entropy, default = self._recorder.entropy, torch.default_generator
        pinned = 0

        def seed(original: Function, native: Any) -> int:
            nonlocal pinned
            _manual_seed(native, pinned := entropy.seed("torch", 63))
            return pinned

        def seed_cuda() -> None:
            with self._recorder.guard("pinning CUDA's seeds"):
                for native in torch.cuda.default_generators:
                    _manual_seed(native, entropy.seed("torch cuda", 63))

        if entropy.pins:
            torch.cuda._lazy_call(seed_cuda)  # the program's own seeds come later and override these
            wrap(torch.Generator, "seed", seed)
            entropy.pin_global(lambda: seed(_manual_seed, default), lambda: default.initial_seed() == pinned)
        if self._recorder.settings.pin is Pin.RUN:
            entropy.pin_argument(torch.Generator, "manual_seed", "seed", "torch", 63)

    def install(self) -> None:
        recorder = self._recorder
        self._library = torch.library.Library("aten", "IMPL")
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
        for name in _SAMPLERS:
            packet = getattr(torch.ops.aten, name, None)
            for overload in packet.overloads() if packet else ():
                op = getattr(packet, overload)
                if torch._C._dispatch_has_kernel(op.name()) and not op.has_kernel_for_dispatch_key(
                    torch._C.DispatchKey.BackendSelect
                ):
                    onward = functools.partial(_redispatch, op._handle.redispatch_boxed, below)
                    kernel = wrapped(onward, functools.partial(self._kernel, name.strip("_")))
                    self._library.impl(op, kernel, "BackendSelect", with_keyset=True)
        recorder.observe(torch.Generator, "manual_seed", _WHAT, self._seeded)
        recorder.observe(torch.Generator, "seed", _WHAT, self._seeded)
        recorder.observe(torch.Generator, "get_state", _WHAT, self._saved)
        recorder.observe(torch.Generator, "set_state", _WHAT, self._restored)
        recorder.observe(torch.utils.data.DistributedSampler, "__init__", _WHAT, self._sampler_made)
        wrap(torch.cuda.random, "_lazy_call", self._put_off)
        self._generator(torch.default_generator)

    def _put_off(self, original: Function, callback: Callable[[], None], /, **kwargs: Any) -> Any:
        """Remembers the line that asked for a seed. CUDA defers seeding until it starts, which may be much later."""
        asked_at = self._generators.origin(0)

        def carry_out() -> None:
            self._thread.asked_at = asked_at
            try:
                callback()
            finally:
                self._thread.asked_at = None

        return original(carry_out, **kwargs)

    def _generator(self, native: Any, reseeded: bool = False) -> Generator:
        if native is torch.default_generator and native._cdata in self._by_address:
            return self._by_address[native._cdata][0]
        known, seed = self._by_address.get(native._cdata), native.initial_seed()
        is_default = _is_default(native)
        if known and (known[1] == seed or is_default or reseeded):
            generator = known[0]
        elif is_default:
            owner = "PyTorch's global generator" + ("" if native.device.type == "cpu" else f" on {native.device}")
            unseeded = self._generators.unseeded
            generator = Generator("torch " + native.device.type, owner, unseeded, kind=GeneratorKind.GLOBAL)
            self._generators.global_states[generator] = lambda: _state(native)
        else:  # a new torch.Generator starts from a fixed default seed
            origin = Origin(seed=str(seed), source=SeedSource.GIVEN)
            generator = Generator("torch " + native.device.type, "a torch.Generator", origin)
        self._by_address[native._cdata] = generator, seed
        return generator

    def _sampler_made(self, _: None, sampler: object, /, *args: Any, **kwargs: Any) -> None:
        self._samplers[sampler] = self._recorder.sites.here("seed")

    def _seeded(self, _: object, native: Any, seed: object = None) -> None:
        caller = next(frame for frame in sites.stack() if not frame.f_code.co_filename.endswith("/torch/random.py"))
        derived = caller.f_code.co_filename.endswith(_SEEDERS)
        origin = self._generators.origin(None if seed is None else native.initial_seed(), derived, pinned=True)
        if caller.f_code.co_filename.endswith("/utils/data/distributed.py"):
            origin = origin._replace(site=self._samplers.get(caller.f_locals.get("self"), origin.site))
        if asked_at := self._thread.asked_at:
            origin = origin._replace(site=asked_at.site, library=asked_at.library)
        if not _is_default(native):
            self._by_address.pop(native._cdata, None)  # it may be a new generator at an old one's address
        self._generators.seeded(self._generator(native, reseeded=True), origin)

    def _saved(self, _: object, native: Any) -> None:
        if not reader.capturing():
            self._generators.saved(self._generator(native), _state(native))

    def _restored(self, _: object, native: Any, state: object) -> None:
        if not reader.capturing():
            self._generators.restored(self._generator(native, reseeded=True), _state(native))

    def _kernel(self, name: str, onward: Function, /, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(onward, *args, **kwargs)
        context = self._recorder.context
        if context.muted or context.frozen_draws is not None or reader.capturing():
            return call()  # a draw that is being traced goes into the graph, and is made at each execution
        native: Any = None
        tensor: Any = None
        for argument in (*args, *kwargs.values()):
            if issubclass(type(argument), torch.Tensor):
                tensor = argument if tensor is None else tensor
            elif torch.Generator in type(argument).__mro__:  # isinstance is slow for this class
                native = argument
        if native is None:
            native = torch.default_generator if tensor.is_cpu else _default_generator(tensor.device)
            if native is None:
                device = tensor.device
                if device.type != "meta":
                    self._recorder.gap(f"draws on {device.type}", "the recorder knows the generators of cpu and cuda")
                return call()
        return self._observe(native, call, functools.partial(self._recorder.sites.here, name), repeatable=True)

    def across(self, site: Site, call: Callable[[], T], device: Any) -> T:
        """Runs compiled code, and records all that it takes from the global generator as one draw."""
        native = _default_generator(device) if self._library else None
        return self._observe(native, call, lambda: site, repeatable=False) if native else call()

    def _observe(self, native: Any, call: Callable[[], T], find_site: Callable[[], Site], repeatable: bool) -> T:
        """Makes and records a draw. It can be perturbed only if it is `repeatable`, that is, `call` may run again."""
        generator = self._generator(native)

        def record(result: Any, before: int, after: int) -> int:
            drawn_at, site = address(native, before, after), find_site()
            if not drawn_at or not site.in_program:
                return 0
            drawn = result[-1 if site.op == "native_dropout" else 0] if isinstance(result, tuple) else result
            purpose = self._purpose(site, drawn)
            large = issubclass(type(drawn), torch.Tensor) and drawn.numel() > _MOST_PREVIEWED_BYTES // 16
            if large and (size := reader.size_of(drawn)) > _MOST_PREVIEWED_BYTES:
                drawn = with_digest(drawn, self._digest_later(drawn, size))
            redraw = Redraw.BACKWARD if torch._C._current_graph_task_id() != -1 else Redraw.NONE
            handle = self._generators.handle(site) if repeatable else 0
            no_gradients = not torch.is_grad_enabled()
            self._generators.draw(
                generator, site, drawn_at, drawn, purpose, redraw=redraw, handle=handle, no_gradients=no_gradients
            )
            marks = self._lineage.mark_of(site) if purpose is Purpose.GENERAL else 0
            self._lineage.drawn.latest = marks, drawn_at.stream + drawn_at.begin
            return handle

        def perturb(result: Any, handle: int) -> Any:
            def draw_from(seed: int) -> Any:
                _manual_seed(native, seed)
                return call()

            perturbation, state = self._generators.perturbation, get_state(native)
            with unobserved():
                usual = [part.clone() for part in values.arrays_in(result)]
            try:
                other = perturbation.other_values(handle, usual, draw_from, lambda drawn: [*values.arrays_in(drawn)])
            finally:
                set_state(native, state)
            with unobserved():
                for part, before in zip(values.arrays_in(other), usual, strict=True):
                    perturbation.keep_rest(part.detach(), before)
            return other

        position = self._default_state if native is torch.default_generator else lambda: _position(native)
        result: T = self._generators.observe(generator, call, position, record, perturb)
        return result

    def _purpose(self, site: Site, drawn: Any) -> Purpose:
        caller = site.frames[0]
        in_loader = caller.library and "/utils/data/" in caller.file
        if in_loader and site.op == "random" and not drawn.dim():
            return Purpose.SEEDING
        if in_loader or site.op == "randperm":
            return Purpose.ORDER
        if site not in self._initializes:
            self._initializes[site] = _builds_module()
        initializes = self._initializes[site] or issubclass(type(drawn), torch.nn.Parameter)
        return Purpose.INITIALIZATION if initializes else Purpose.GENERAL
