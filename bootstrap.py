"""Set everything up in .venv, then run the demo or the tests. Needs only Python 3.11 or later.

python3 bootstrap.py demo [options of `fewshot demo`]
python3 bootstrap.py test [options of `tox run`]
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

QT_PACKAGES = [
    "fontconfig",
    "fonts-dejavu-core",
    "libdbus-1-3",
    "libegl1",
    "libgl1",
    "libgl1-mesa-dri",
    "libglib2.0-0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-image0",
    "libxcb-keysyms1",
    "libxcb-randr0",
    "libxcb-render-util0",
    "libxcb-shape0",
    "libxcb-xinerama0",
    "libxcb-xkb1",
    "libxkbcommon-x11-0",
]


def run(*command: object) -> None:
    """Show a command and run it. If it fails, exit with its status."""
    print("+", *command, flush=True)
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def install_system_packages(packages: list[str]) -> None:
    """Install missing packages on Debian and Ubuntu. Other systems come with what is needed."""
    if not packages or not shutil.which("apt-get"):
        return
    plan = subprocess.run(
        ["apt-get", "--simulate", "--no-upgrade", "install", *packages], capture_output=True
    )
    if plan.returncode or b"\nInst " in plan.stdout:
        apt = [
            *([] if os.geteuid() == 0 else ["sudo"]),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
        ]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-upgrade", "--no-install-recommends", *packages)


def main() -> None:
    """Install what the chosen task needs, and run it."""
    task, *options = sys.argv[1:] or [""]
    if task not in ("demo", "test") or sys.version_info < (3, 11):
        sys.exit(__doc__)
    is_headless = sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
    needs_xvfb = task == "test" and is_headless

    packages = [] if find_spec("ensurepip") else [f"python3.{sys.version_info.minor}-venv"]
    packages += QT_PACKAGES if task == "test" or not is_headless else []
    install_system_packages(packages + (["xauth", "xvfb"] if needs_xvfb else []))
    if not shutil.which("pip", path=PYTHON.parent):
        run(sys.executable, "-m", "venv", ROOT / ".venv")

    if task == "demo":
        run(PYTHON, "-m", "pip", "install", ".[all]")
        run(PYTHON, "-m", "napari_fewshot", "demo", *options)
    else:
        run(PYTHON, "-m", "pip", "install", "--quiet", "tox>=4.22")
        screen = (
            ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1440x900x24"]
            if needs_xvfb
            else []
        )
        run(*screen, PYTHON, "-m", "tox", "run", *options)


if __name__ == "__main__":
    main()
