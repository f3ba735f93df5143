"""Make a virtual environment with pip in it, without root.

Debian and Ubuntu ship Python without ensurepip. There, pip comes from its makers' own
single-file build.
"""

import importlib.util
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

PIP_ZIPAPP = "https://bootstrap.pypa.io/pip/pip.pyz"


def main(folder: Path) -> None:
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, with_pip=has_ensurepip, symlinks=True)
    if has_ensurepip:
        return
    python = folder / "bin" / "python"
    if pip := importlib.util.find_spec("pip"):
        installer = Path(str(pip.origin)).parent
    else:
        installer = folder / "pip.pyz"
        try:
            urllib.request.urlretrieve(PIP_ZIPAPP, installer)
        except OSError as error:
            sys.exit(f"This Python has no pip, and fetching it failed ({error}). Install pip.")
    subprocess.run([python, installer, "install", "--quiet", "pip"], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
