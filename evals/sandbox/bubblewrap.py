"""What bubblewrap shows of this machine: to a reply's program, and to a shell."""

import importlib.util
import os
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

PACKAGES = "/packages"
_NOBODY = 65534
_SYSTEM = ("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo")
_FOR_A_SHELL = (
    *("/sbin", "/usr/sbin", "/usr/libexec", "/usr/include", "/usr/share", "/etc/alternatives"),
    *(f"/usr/local/{name}" for name in ("bin", "lib", "libexec", "include", "share")),
)
_FOR_THE_NETWORK = (
    *("/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem"),
    *("/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
#: The sandbox has its own of these, whatever a root folder holds.
_OWN = ("proc", "dev", "tmp", "sample", "etc")


class View(NamedTuple):
    """What a shell can reach besides its folder."""

    #: Stands in for the system's programs and libraries.
    root: Path | None = None
    #: More that it can read.
    shown: Sequence[Path] = ()
    #: The real paths of what it cannot read, even inside a folder that it can.
    hidden: Sequence[str] = ()
    has_network: bool = False


def spare_users() -> list[int]:
    """Whom to become, if we are root. The limit on processes counts all of a user's."""
    return [2**30 + random.SystemRandom().getrandbits(29), _NOBODY]


def for_program() -> list[str]:
    """The options, and then the command of Python."""
    options = [*_isolation(), "--unshare-net", *_scratch("/tmp", "/dev/shm")]
    options += [*_showing(_system()), *_without_packages()]
    # Models count on NumPy.
    if (numpy := importlib.util.find_spec("numpy")) and numpy.origin:
        options += "--dir", PACKAGES
        for name in "numpy", "numpy.libs":
            source = Path(numpy.origin).parents[1] / name
            options += "--ro-bind-try", str(source), f"{PACKAGES}/{name}"
    return [*options, *_sealed(), str(_python()), "-S"]


def for_shell(view: View, disk_mb: int, own_files: dict[str, int]) -> list[str]:
    """As `for_program`. `own_files` has, by name in /etc, a descriptor to read each from."""
    options = [*_isolation(), "--hostname", "sandbox"]
    options += [] if view.has_network else ["--unshare-net"]
    options += ["--uid", "1000", "--gid", "1000"] if os.getuid() else []
    options += _scratch("/sample", "/tmp", "/dev/shm", size=disk_mb * 2**20)
    options += "--dir", "/etc"
    for name, descriptor in own_files.items():
        options += "--perms", "0644", "--file", str(descriptor), f"/etc/{name}"
    shown = [*view.shown, *([] if view.root else [*_system(), *map(Path, _FOR_A_SHELL)])]
    network = [Path(path) for path in ("/etc/hosts", *_FOR_THE_NETWORK) if view.has_network]
    if view.root:
        taken = [*_OWN, *(f"etc/{name}" for name in own_files)]
        taken += [path.parts[1] for path in shown] + ["/".join(p.parts[1:3]) for p in network]
        options += _rooted(view.root, taken)
    options += [*_showing(shown), *_showing(network, keeps_links=False)]
    options += [] if view.root else _without_packages(view.shown)
    options += _hiding(view.hidden, shown)
    return [*options, *_sealed(), "python3" if view.root else str(_python()), "-S"]


def _python() -> Path:
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def _system() -> list[Path]:
    libraries = (Path(sys.base_prefix, name) for name in ("lib", "lib64"))
    return [*map(Path, _SYSTEM), Path("/etc/ld.so.cache"), _python(), *libraries]


def _isolation() -> Iterator[str]:
    yield from (f"--unshare-{kind}" for kind in ("ipc", "pid", "uts", "cgroup-try"))
    yield from ("--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
    if os.getuid():
        yield "--unshare-user"
    else:  # What we start there then becomes another user.
        yield from ("--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID")
    yield from ("--proc", "/proc", "--dev", "/dev")


def _scratch(*folders: str, size: int | None = None) -> Iterator[str]:
    for folder in folders:
        yield from ("--perms", "1777", *(["--size", str(size)] if size else []), "--tmpfs", folder)


def _sealed() -> list[str]:
    return ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    known = dict.fromkeys(paths)
    return [path for path in known if known.keys().isdisjoint(path.parents)]


def _showing(paths: Iterable[Path], *, keeps_links: bool = True) -> Iterator[str]:
    for path in _outermost(paths):
        # Left to itself, bwrap makes the folders on the way for their owner alone.
        for folder in reversed(path.parents[:-1]):
            yield from ("--dir", str(folder))
        # A program finds its libraries from where it really is.
        if keeps_links and path.is_symlink() and os.access(path, os.X_OK) and path.is_file():
            yield from ("--symlink", str(path.resolve()), str(path))
        else:
            yield from ("--ro-bind-try", str(path), str(path))


def _rooted(root: Path, taken: Sequence[str]) -> Iterator[str]:
    for path in sorted([*root.iterdir(), *root.glob("etc/*")]):
        if (name := path.relative_to(root).as_posix()) in taken:
            continue
        if path.is_symlink():
            yield from ("--symlink", str(path.readlink()), f"/{name}")
        else:
            yield from ("--ro-bind", str(path), f"/{name}")


def _without_packages(wanted: Sequence[Path] = ()) -> list[str]:
    """Installed packages may be the user's own work."""
    bases = {"base": sys.base_prefix, "platbase": sys.base_prefix}
    installed = Path(sysconfig.get_path("purelib", "posix_prefix", bases))
    is_hidden = installed.is_dir() and not any(map(installed.is_relative_to, wanted))
    return ["--tmpfs", str(installed), "--remount-ro", str(installed)] if is_hidden else []


def _hiding(hidden: Sequence[str], shown: Sequence[Path]) -> Iterator[str]:
    for path in _outermost(shown):
        real = f"{path.resolve()}/"
        inside = (path / each.removeprefix(real) for each in hidden if each.startswith(real))
        for place in _outermost(inside):
            if place.is_dir():
                yield from ("--tmpfs", str(place), "--remount-ro", str(place))
            elif place.exists():
                yield from ("--ro-bind", os.devnull, str(place))
