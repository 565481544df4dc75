"""Capping this process's memory, in the way that each system allows."""

import contextlib
import os
import struct
import sys
import threading
import time

if sys.platform == "win32":
    import ctypes

    _EXTENDED_LIMITS, _LIMIT_PROCESS_MEMORY = 9, 0x100

    def limit_memory(most_bytes: int) -> None:
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with LimitFlags and ProcessMemoryLimit set.
        values = [0] * 19
        values[2], values[15] = _LIMIT_PROCESS_MEMORY, most_bytes
        limits = struct.pack("qqINNINII6Q4N", *values)
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))  # -1 is this process

else:
    import resource

    def limit_memory(most_bytes: int) -> None:
        if sys.platform == "darwin":  # it does not enforce the limits below
            threading.Thread(target=_watch, args=(most_bytes,), daemon=True).start()
        # A core dump would put the file's content on disk.
        for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, most_bytes)):
            with contextlib.suppress(ValueError, OSError):  # a lower limit is already set
                resource.setrlimit(limit, (value, value))

    def _watch(most_bytes: int) -> None:
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < most_bytes:
            time.sleep(0.1)
        os._exit(1)
