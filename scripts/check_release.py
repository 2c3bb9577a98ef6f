"""Builds the package, and uses it from a new environment for each way of installing it.

    python scripts/check_release.py [--python VERSION] [wheel] [sdist] [git]

uv installs the newest releases that the ranges in pyproject.toml admit, as a user gets them.
The git URL is this checkout's, so it holds only what is committed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
UV = (sys.executable, "-m", "uv", "--no-config")
# These would hold a release back, or put other code before the installed package.
_UNWANTED = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER", "UV_RESOLUTION", "PYTHONPATH")
_WAYS = ("wheel", "sdist", "git")


def run(*command: object, folder: Path) -> str:
    """Returns what the command printed, which is shown too."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
    environment["PYTHONIOENCODING"] = "utf-8"
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )
    sys.stdout.buffer.write(done.stdout.encode())
    sys.stdout.flush()
    done.check_returncode()
    return done.stdout


def install(requirement: str, python: str, folder: Path) -> Path:
    """Returns the new environment's folder of commands."""
    run(*UV, "venv", "--python", python, folder / "env", folder=folder)
    run(*UV, "pip", "install", "--python", folder / "env", requirement, folder=folder)
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


def use(tools: Path, folder: Path) -> None:
    """The demo serves the viewer. The commands then make a library of their own from its slides."""
    shir = tools / "shir"
    run(tools / "npe2", "validate", "--imports", "napari-shir", folder=folder)
    run(shir, "demo", "--folder", "demo", "--screenshot", "demo.png", folder=folder)
    (table,) = folder.glob("demo/*/synthetic-slides/cases.csv")
    run(shir, "import", "archive", table, folder=folder)
    run(shir, "index", "archive", folder=folder)
    run(shir, "train", "archive", "--recipe", "quick", folder=folder)
    unseen = table.with_name("synthetic-unseen.tiff")
    (answer,) = json.loads(run(shir, "recommend", "archive", unseen, "--json", folder=folder))
    labels = [diagnosis["label"] for diagnosis in answer["differential"]]
    if not (answer["trained"] and answer["matches"] and labels[:1] == ["Synthetic carcinoma"]):
        sys.exit("The trained model did not recognise the unseen slide as a carcinoma.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="*", help=f"of {', '.join(_WAYS)}; by default all")
    parser.add_argument("--python", default=sys.executable, help="a version, or an interpreter")
    options = parser.parse_args()
    if unknown := set(options.ways) - set(_WAYS):
        parser.error(f"There is no way called {min(unknown)}.")
    with tempfile.TemporaryDirectory(prefix="shir-dist-") as name:
        dist = Path(name)
        run(sys.executable, "-m", "build", "--outdir", dist, folder=CHECKOUT)
        run(sys.executable, "-m", "twine", "check", "--strict", *dist.iterdir(), folder=CHECKOUT)
        sources = {
            "wheel": next(dist.glob("*.whl")).as_uri(),
            "sdist": next(dist.glob("*.tar.gz")).as_uri(),
            "git": f"git+{CHECKOUT.as_uri()}",
        }
        for way in options.ways or _WAYS:
            with tempfile.TemporaryDirectory(prefix="shir-release-") as scratch:
                folder = Path(scratch)
                use(install(f"napari-shir[all] @ {sources[way]}", options.python, folder), folder)
            print(f"From the {way}, the package indexes, trains and recommends.", flush=True)


if __name__ == "__main__":
    main()
