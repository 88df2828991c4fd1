"""How much memory this process can still take."""

import math
import os
import sys
from pathlib import Path, PurePosixPath

# Below this a request is not checked: reading the limits would take longer than the work.
_SMALL = 2**24


def require_memory(size: float, what: str) -> None:
    """Refuse at once what cannot fit: the system may grant it, and kill the process later."""
    if size > _SMALL:
        left, bound = available()
        if size > left:
            raise MemoryError(
                f"{what} would need {size / 1e9:.3g} GB, but {bound} leaves {left / 1e9:.3g} GB."
            )


def available(root: Path = Path("/")) -> tuple[float, str]:
    """The bytes left under the tightest limit, and that limit's name."""
    if sys.platform == "win32":
        # Windows commits memory when it grants it, so an allocation that cannot fit fails.
        return math.inf, "this machine"
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    pages = _read(root / "proc/self/statm").split() or ["0"] * 6
    mapped, resident, shared, _, _, data = (page * int(count) for count in pages[:6])
    # Pages of files can be dropped, so they do not count against memory.
    own = resident - shared
    limits = {
        "this machine": os.sysconf("SC_PHYS_PAGES") * page - own,
        "the container's limit": _cgroup_limit(root) - own,
    }
    for name, kind, used in [
        ("ulimit -v", resource.RLIMIT_AS, mapped),
        ("ulimit -d", resource.RLIMIT_DATA, data),
    ]:
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits[name] = most - used
    return min((max(left, 0), name) for name, left in limits.items())


def _cgroup_limit(root: Path) -> float:
    """The lowest limit of this process's control group and those above it, in either version."""
    limits = [math.inf]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # A container often sees its own group at the mount's top, whatever the path says.
        group = PurePosixPath(path.lstrip("/"))
        texts = (_read(mount / level / name).strip() for level in (group, *group.parents))
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
