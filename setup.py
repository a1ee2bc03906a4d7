"""Compiles the C++ ops against the installed TensorFlow. The metadata is in pyproject.toml."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TENSORFLOWS = ("2.16.2", "2.22.1")  # pyproject.toml says which is for which machine.
OPS = Path("zoo/ops")
SOURCES = [*sorted(OPS.glob("kernels/*.cc")), *sorted(OPS.glob("core/*.cc"))]
# The maths flags let loops with sqrt and comparisons vectorise, and multiply-adds fuse.
FLAGS = ["-O3", "-DNDEBUG", "-fPIC", "-fno-math-errno", "-fno-trapping-math", "-Wall", "-I."]
FLAGS += ["-ffp-contract=fast", "-fvisibility-inlines-hidden", "-fno-semantic-interposition"]


def tensorflow_version() -> str:
    try:
        found = metadata.version("tensorflow")
    except metadata.PackageNotFoundError:
        found = "none"
    if found not in TENSORFLOWS:
        sys.exit(
            f"sparse-zoo builds against TensorFlow {' or '.join(TENSORFLOWS)}, but found {found}. "
            "Run `make setup`, or `pip install .` without --no-build-isolation."
        )
    return found


def tensorflow_flags() -> tuple[list[str], list[str]]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from tensorflow import sysconfig

    include = sysconfig.get_include()
    # TensorFlow ships zlib and FarmHash and exports their functions, so users need neither.
    folders = ["", "/external/zlib", "/external/farmhash_archive/src"]
    headers = [f"-isystem{include}{folder}" for folder in folders]
    defines = [flag for flag in sysconfig.get_compile_flags() if not flag.startswith("-I")]
    return headers + defines, sysconfig.get_link_flags()


def find_compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        sys.exit(
            f"sparse-zoo needs a C++17 compiler (GCC 11 or newer), and '{compiler[0]}' was not "
            "found. Install one, for example with `apt install g++`, or name it in CXX."
        )
    return compiler


def is_current(target: Path) -> bool:
    """Whether an object file is newer than everything that the compiler read to make it."""
    listing = target.with_suffix(".d")
    if not (target.exists() and listing.exists()):
        return False
    inputs = [Path(name) for name in listing.read_text().replace("\\\n", " ").split()[1:]]
    built = target.stat().st_mtime
    return all(path.exists() and path.stat().st_mtime < built for path in [*inputs, Path(__file__)])


class BuildOps(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        """TensorFlow loads it, not Python, and only that version of TensorFlow can."""
        return f"{Path(*fullname.split('.'))}-{tensorflow_version()}.so"

    def build_extension(self, extension: Extension) -> None:
        compiler = find_compiler()
        compile_flags, link_flags = tensorflow_flags()

        def compile_one(source: Path) -> str:
            # Not in pip's temporary folder, so that the next build can reuse them.
            own = tensorflow_version() if source.parent.name == "kernels" else "core"
            target = Path("build", f"ops-{platform.machine()}", own, source.name).with_suffix(".o")
            target.parent.mkdir(parents=True, exist_ok=True)
            if not is_current(target):
                command = [*compiler, *FLAGS, *compile_flags, "-MMD", "-c", source, "-o", target]
                subprocess.run(command, check=True)
            return str(target)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            objects = list(pool.map(compile_one, map(Path, extension.sources)))
        library = Path(self.get_ext_fullpath(extension.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*compiler, "-shared", *objects, *link_flags, "-o", library], check=True)


if sys.version_info[:2] < (3, 10) or sys.version_info[:2] > (3, 14) or sys.platform != "linux":
    sys.exit(
        "sparse-zoo needs Python 3.10 to 3.14 on Linux; this is Python "
        f"{sys.version_info.major}.{sys.version_info.minor} on {sys.platform}."
    )

setup(
    ext_modules=[
        Extension(
            "zoo.ops.libzoo_ops",
            [str(source) for source in SOURCES if not source.stem.endswith("_test")],
        )
    ],
    cmdclass={"build_ext": BuildOps},
)
