"""Packages the built program, installs each package outside the checkout, and runs it."""

import base64
import contextlib
import functools
import hashlib
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import unittest
import zipfile
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from main_job import environment, run_main_job
from model_server import ModelServer, Reply, Request
from rig.scratch import new_scratch

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("DEPUTIZE_PROGRAM", ROOT / "target/debug/deputize")).absolute()
BUILD = [sys.executable, str(ROOT / "release/build.py"), "package", "--no-extension"]
# Only a header, of an arm64 Mac's program. It gives each installer a wrong package to pass over.
FOR_A_MAC = bytes.fromhex("cffaedfe0c000001")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[str]:
    handler = functools.partial(QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_registry(folder: Path, release: Path, url: str) -> None:
    """What an npm registry would say of each package."""
    folder.mkdir()
    for path in release.glob("*.tgz"):
        with tarfile.open(path, "r|gz") as tar:
            file = tar.extractfile(next(it for it in tar if it.name == "package/package.json"))
            assert file
            manifest = json.load(file)
        manifest["dist"] = {"tarball": f"{url}/{path.name}"}
        name, version = manifest["name"], manifest["version"]
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        (folder / name).write_text(json.dumps(listing))


class Packages(unittest.TestCase):
    served: Path
    release: Path
    url: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.served = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.url = cls.enterClassContext(serve(cls.served))
        cls.release = cls.served / "it's&out"
        url = f"{cls.url}/{cls.release.name}"
        mac = cls.served / "mac"
        mac.write_bytes(FOR_A_MAC)
        flags = ["--any-glibc", "--compression=0", f"--url={url}", f"--out={cls.release}"]
        subprocess.run([*BUILD, PROGRAM, mac, *flags], check=True)
        write_registry(cls.served / "registry", cls.release, url)

    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a home ")))
        self.tmp = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def expect(self, code: int, *command: str | Path) -> str:
        """Runs a command as a new user would, and gives what it wrote."""
        done = subprocess.run(
            command,
            cwd=self.home,
            env={"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.tmp)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, code, done.stdout)
        return done.stdout

    def npm_install(self, *arguments: str | Path) -> None:
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
        registry = f"--registry={self.url}/registry/"
        self.expect(0, "npm", "install", *quiet, registry, f"--prefix={self.home}", *arguments)

    def test_the_checksums_cover_every_file(self) -> None:
        checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=self.release)
        self.assertEqual(len(checked.splitlines()), len(list(self.release.iterdir())) - 1)

    def test_the_install_script(self) -> None:
        self.expect(0, "sh", self.release / "install.sh")
        folder = self.home / ".local/bin"
        self.assertEqual([*folder.iterdir(), *self.tmp.iterdir()], [folder / "deputize"])
        run_main_job([str(folder / "deputize")])

    def test_a_wrong_or_missing_archive_leaves_nothing(self) -> None:
        mirror = self.served / "mirror"
        mirror.mkdir()
        install = ("sh", self.release / "install.sh", "--from", f"{self.url}/mirror", "--to", "bin")
        self.assertIn("cannot download", self.expect(1, *install))
        (ours,) = self.release.glob("*-linux-gnu.tar.gz")
        (other,) = self.release.glob("*-darwin.tar.gz")
        shutil.copy(other, mirror / ours.name)
        self.assertIn("has the checksum", self.expect(1, *install))
        self.assertEqual([*self.home.iterdir(), *self.tmp.iterdir()], [])

    def test_the_wheel(self) -> None:
        self.expect(0, sys.executable, "-m", "venv", "--without-pip", "venv")
        pip = (sys.executable, "-m", "pip", "--isolated", "--python=venv/bin/python")
        self.expect(0, *pip, "install", "--no-index", "--find-links", self.release, "deputize")
        run_main_job([str(self.home / "venv/bin/deputize")])

    def test_a_wheel_records_each_file(self) -> None:
        """pip does not check this, and other installers do."""
        (path,) = self.release.glob("*-py3-none-macosx_11_0_arm64.whl")
        with zipfile.ZipFile(path) as wheel:
            *names, record = wheel.namelist()
            *rows, last = [row.split(",") for row in wheel.read(record).decode().splitlines()]
            self.assertEqual(([row[0] for row in rows], last), (names, [record, "", ""]))
            for name, digest, size in rows:
                content = wheel.read(name)
                decoded = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
                self.assertEqual(decoded, hashlib.sha256(content).digest())
                self.assertEqual(int(size), len(content))

    def test_npm_from_a_registry(self) -> None:
        self.npm_install("deputize")
        (binary_package,) = self.home.glob("node_modules/deputize-*")
        launcher = self.home / "node_modules/.bin/deputize"
        run_main_job([str(launcher)])
        self.expect(2, launcher, "--no-such-flag")
        self.assertEqual(self.end_with(signal.SIGINT, launcher), 130)
        self.assertEqual(self.end_with(signal.SIGKILL, launcher), -signal.SIGKILL)

        shutil.rmtree(binary_package)
        self.assertIn(f"{binary_package.name} is missing", self.expect(1, launcher))

    def test_npm_from_files(self) -> None:
        files = [*self.release.glob("deputize-[0-9]*.tgz"), *self.release.glob("*-linux-*.tgz")]
        self.npm_install("--global", "--offline", *files)
        self.assertIn("deputize", self.expect(0, self.home / "bin/deputize", "--version"))

    def end_with(self, number: signal.Signals, launcher: Path) -> int:
        """Signals the launcher alone, during a request. The pipe closes once nothing is left."""
        asked = threading.Event()

        def slow(_: Request) -> Reply:
            asked.set()
            return Reply.stall()

        with new_scratch() as scratch, ModelServer(slow) as server:
            process = subprocess.Popen(
                [launcher, "-p", "Wait"],
                cwd=scratch.repo,
                env=environment(scratch, server),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            self.assertTrue(asked.wait(60))
            process.send_signal(number)
            process.communicate(timeout=30)
            return process.returncode

    def test_wrong_binaries_are_refused(self) -> None:
        build = (*BUILD, "--out=out")
        self.assertIn("is not a program", self.expect(1, *build, ROOT / "README.md"))
        self.assertIn("are both for", self.expect(1, *build, PROGRAM, PROGRAM))
        self.assertIn("links to libtinfo", self.expect(1, *build, "/bin/bash"))
        # Since 2.34, every program that is linked against a glibc needs at least that one.
        if tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 34):
            self.assertIn("must run on 2.28", self.expect(1, *build, "/bin/true"))
        self.assertEqual(list(self.home.iterdir()), [])
