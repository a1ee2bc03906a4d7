"""How much memory this process may take, and what to say when that runs out."""

import functools
import re
import resource
import sys
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_OUT_OF_MEMORY = re.compile(
    "out of memory|OOM when|bad_alloc|Cannot allocate memory|can't start new thread|failed to map"
)
# TensorFlow hangs or crashes while it loads with less. By the flag of `ulimit`.
_ULIMITS = {"-v": (resource.RLIMIT_AS, 2 << 30), "-d": (resource.RLIMIT_DATA, 700 << 20)}
_NO_LIMIT = 1 << 60


def available_bytes() -> int:
    """The memory that this process could still take, within its container's limit."""
    room = 1024 * (_number(Path("/proc/meminfo"), r"^MemAvailable: +(\d+)") or sys.maxsize)
    return min(room, (container_limit() or sys.maxsize) - own_bytes())


def own_bytes() -> int:
    return 1024 * (_number(Path("/proc/self/status"), r"^RssAnon:\s+(\d+)") or 0)


@functools.cache
def container_limit() -> int | None:
    """Past it, the kernel kills the process without a word."""
    listing, limits = Path("/proc/self/cgroup"), []
    groups = re.findall(
        r"^\d+:(memory)?:/(.*)", listing.read_text() if listing.exists() else "", re.M
    )
    for controller, group in groups:
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            limits.append(_number(_CGROUPS / controller / folder / name, r"^(\d+)"))
    return min((one for one in limits if one and one < _NO_LIMIT), default=None)


def ulimits() -> dict[str, int]:
    found = {flag: resource.getrlimit(kind)[0] for flag, (kind, _) in _ULIMITS.items()}
    return {flag: limit for flag, limit in found.items() if limit != resource.RLIM_INFINITY}


def require_room_to_start() -> None:
    if any(limit < _ULIMITS[flag][1] for flag, limit in ulimits().items()):
        raise MemoryError


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def out_of_memory() -> str:
    limits = {f"ulimit {flag}": limit for flag, limit in ulimits().items()}
    limits |= {"the container's limit": limit} if (limit := container_limit()) else {}
    named = "".join(f"; {name} is {limit / 2**30:.1f} GiB" for name, limit in limits.items())
    return (
        f"out of memory{named}. Allow more, or use less: --store=flat, a smaller --embed_size or "
        "--batch_size, --admit_count or --max_rows"
    )


def _number(path: Path, pattern: str) -> int | None:
    try:
        found = re.search(pattern, path.read_text(), re.MULTILINE)
    except OSError:
        return None
    return int(found[1]) if found else None
