"""The platforms that are released, and what a binary needs of one."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

OLDEST_GLIBC = (2, 28)
OLDEST_MACOS = (11, 0)

# Every distribution with glibc has these, so a manylinux wheel may link to them.
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s)|ld-linux-[\w-]+)\.so\.\d+")


class ReleaseError(Exception):
    """A mistake that the person who runs the script can fix."""


@dataclass(frozen=True)
class Platform:
    target: str  # Rust's name.
    os: str  # This and `cpu` are npm's names.
    cpu: str
    wheel_cpu: str


LINUX_X64 = Platform("x86_64-unknown-linux-gnu", "linux", "x64", "x86_64")
LINUX_ARM64 = Platform("aarch64-unknown-linux-gnu", "linux", "arm64", "aarch64")
MACOS_X64 = Platform("x86_64-apple-darwin", "darwin", "x64", "x86_64")
MACOS_ARM64 = Platform("aarch64-apple-darwin", "darwin", "arm64", "arm64")
PLATFORMS = {it.target: it for it in (LINUX_X64, LINUX_ARM64, MACOS_X64, MACOS_ARM64)}

ELF_MACHINES = {0x3E: LINUX_X64, 0xB7: LINUX_ARM64}
MACH_O_CPUS = {0x01000007: MACOS_X64, 0x0100000C: MACOS_ARM64}


def platform_of(binary: Path) -> Platform:
    """Read from the file's header, so that no binary ships under another platform's name."""
    with binary.open("rb") as file:
        header = file.read(20)
    platform = None
    if header.startswith(b"\x7fELF"):
        platform = ELF_MACHINES.get(int.from_bytes(header[18:20], "little"))
    elif header.startswith(b"\xcf\xfa\xed\xfe"):
        platform = MACH_O_CPUS.get(int.from_bytes(header[4:8], "little"))
    if platform is None:
        raise ReleaseError(f"{binary} is not a program for any of {', '.join(PLATFORMS)}")
    return platform


def glibc_needed(binary: Path) -> tuple[int, int]:
    """The oldest glibc that has all its symbols. It must need no other library."""
    command = ["readelf", "--wide", "--dynamic", "--version-info", str(binary)]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for library in re.findall(r"\(NEEDED\).*\[(.+)\]", listing):
        if not SYSTEM_LIBRARY.fullmatch(library):
            raise ReleaseError(f"{binary} links to {library}, which a system may not have")
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", listing)
    if not versions:
        raise ReleaseError(f"{binary} does not link to glibc")
    return max((int(major), int(minor)) for major, minor in versions)


def require_old_glibc(binary: Path) -> None:
    needed = glibc_needed(binary)
    if needed > OLDEST_GLIBC:
        raise ReleaseError(
            f"{binary} needs glibc {dotted(needed)}, and must run on {dotted(OLDEST_GLIBC)}"
        )


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
