"""Each kind of package, written from a binary that is already built."""

import base64
import gzip
import hashlib
import io
import json
import re
import shlex
import stat
import tarfile
import tomllib
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from platforms import OLDEST_GLIBC, OLDEST_MACOS, Platform, glibc_needed

ROOT = Path(__file__).resolve().parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION: str = CRATE["version"]


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int = 0o644


def program(path: Path) -> File:
    return File(path.read_bytes(), 0o755)


def licences(folder: str) -> dict[str, File]:
    names = ("LICENSE-APACHE", "LICENSE-MIT")
    return {f"{folder}/{name}": File((ROOT / name).read_bytes()) for name in names}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Packager:
    """Writes into `out`. No file holds a time, so the same binary gives the same packages."""

    out: Path
    compression: int

    def archive(self, platform: Platform, binary: Path) -> Path:
        name = f"deputize-{VERSION}-{platform.target}"
        return self._tar(f"{name}.tar.gz", {f"{name}/deputize": program(binary), **licences(name)})

    def installer(self, archives: Mapping[Platform, Path], url: str) -> None:
        """The script carries the checksums, so it installs no archive but these."""
        sums = "\n".join(f"{it.target} {sha256(path)}" for it, path in archives.items())
        values = {"version": VERSION, "from": url, "checksums": sums}
        script = re.sub(
            r"^(\w+)='' # Filled in\.$",
            lambda line: f"{line[1]}={shlex.quote(values[line[1]])}",
            (ROOT / "release/install.sh").read_text(),
            flags=re.MULTILINE,
        )
        path = self.out / "install.sh"
        path.write_text(script)
        path.chmod(0o755)

    def wheel(self, platform: Platform, binary: Path) -> None:
        """The binary is the wheel's one script, so no Python starts when it runs."""
        if platform.os == "linux":
            system, (major, minor) = "manylinux", max(OLDEST_GLIBC, glibc_needed(binary))
        else:
            system, (major, minor) = "macosx", OLDEST_MACOS
        tag = f"py3-none-{system}_{major}_{minor}_{platform.wheel_cpu}"
        name = f"deputize-{VERSION}"
        info = f"{name}.dist-info"
        metadata = (
            f"Metadata-Version: 2.4\nName: deputize\nVersion: {VERSION}\n"
            f"Summary: {CRATE['description']}\nLicense-Expression: {CRATE['license']}\n"
            "License-File: LICENSE-APACHE\nLicense-File: LICENSE-MIT\n"
        )
        wheel = f"Wheel-Version: 1.0\nGenerator: deputize\nRoot-Is-Purelib: false\nTag: {tag}\n"
        files = {
            f"{name}.data/scripts/deputize": program(binary),
            **licences(f"{info}/licenses"),
            f"{info}/METADATA": File(metadata.encode()),
            f"{info}/WHEEL": File(wheel.encode()),
        }
        record = ""
        for path, file in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest())
            record += f"{path},sha256={digest.decode().rstrip('=')},{len(file.content)}\n"
        files[f"{info}/RECORD"] = File(f"{record}{info}/RECORD,,\n".encode())
        self._zip(f"{name}-{tag}.whl", files)

    def npm_binary(self, platform: Platform, binary: Path) -> None:
        fields: dict[str, object] = {"os": [platform.os], "cpu": [platform.cpu]}
        if platform.os == "linux":
            fields["libc"] = ["glibc"]
        self._npm(npm_name(platform), fields, program(binary))

    def npm_launcher(self, platforms: Collection[Platform]) -> None:
        fields = {
            "bin": {"deputize": "bin/deputize"},
            "os": sorted({platform.os for platform in platforms}),
            "optionalDependencies": {npm_name(platform): VERSION for platform in platforms},
        }
        self._npm("deputize", fields, program(ROOT / "release/launcher.sh"))

    def checksums(self) -> None:
        lines = [f"{sha256(path)}  {path.name}\n" for path in sorted(self.out.iterdir())]
        (self.out / "SHA256SUMS").write_text("".join(lines))

    def _npm(self, name: str, fields: Mapping[str, object], command: File) -> None:
        shared = {key: CRATE[key] for key in ("version", "description", "license")}
        manifest = json.dumps({"name": name, **shared, **fields}, indent=2) + "\n"
        files = {"package/package.json": File(manifest.encode()), "package/bin/deputize": command}
        self._tar(f"{name}-{VERSION}.tgz", files | licences("package"))

    def _tar(self, name: str, files: Mapping[str, File]) -> Path:
        with (
            gzip.GzipFile(self.out / name, "wb", self.compression, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as tar,
        ):
            for path, file in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(file.content)
                entry.mode = file.mode
                tar.addfile(entry, io.BytesIO(file.content))
        return self.out / name

    def _zip(self, name: str, files: Mapping[str, File]) -> None:
        with zipfile.ZipFile(self.out / name, "w") as archive:
            for path, file in files.items():
                entry = zipfile.ZipInfo(path)
                entry.external_attr = (stat.S_IFREG | file.mode) << 16
                archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED, self.compression)


def npm_name(platform: Platform) -> str:
    return f"deputize-{platform.os}-{platform.cpu}"
