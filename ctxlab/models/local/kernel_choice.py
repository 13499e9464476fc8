"""Which of PyTorch's attention kernels may run during a pass."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch.nn.attention import SDPBackend, sdpa_kernel

# Not cuDNN's, which plans each new shape: a cold pass would pay for that, and a repeated one would not.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _KernelChoice:
    """PyTorch's choice is process-wide, so the first pass to begin makes it and the last to end undoes it."""

    def __init__(self) -> None:
        self._lock, self._made, self._passes = threading.Lock(), ExitStack(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._passes:
                self._made.enter_context(sdpa_kernel(_BACKENDS))
            self._passes += 1
        try:
            yield
        finally:
            with self._lock:
                self._passes -= 1
                if not self._passes:
                    self._made.close()


kernel_choice = _KernelChoice()
