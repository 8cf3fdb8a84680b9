"""Installs the lowest version of every dependency that setup.cfg declares, extras included.

Arguments are passed on to pip, so that test tools are resolved together with the pins.
"""

import configparser
import subprocess
import sys
from pathlib import Path


def pins() -> list[str]:
    config = configparser.ConfigParser()
    config.read(Path(__file__).parent.parent / "setup.cfg", "utf-8")
    declared = config["options"]["install_requires"] + config["options.extras_require"]["all"]
    requirements = list(filter(None, declared.splitlines()))
    for requirement in requirements:
        if ">=" not in requirement.partition(";")[0]:
            sys.exit(f"setup.cfg gives no lowest version for {requirement}.")
    return [requirement.replace(">=", "==", 1) for requirement in requirements]


if __name__ == "__main__":
    sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", *pins(), *sys.argv[1:]]))
