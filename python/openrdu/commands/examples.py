"""Print the folder of the example apps and configurations.

Example:
  python "$(openrdu examples)/apps/micros/linear_net.py" compile --pef-name linear
"""

import argparse

from openrdu.installation import examples_path


def add_arguments(_parser: argparse.ArgumentParser) -> None:
    """The command has no arguments."""


def run(_args: argparse.Namespace) -> None:
    print(examples_path())
