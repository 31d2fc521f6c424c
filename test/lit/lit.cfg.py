"""Runs the tests on IR: `lit test/lit`, with the programs in build/bin or $SN_BIN."""

import os
from pathlib import Path
from typing import Any

import lit.formats  # type: ignore[import-not-found]

config: Any = globals()["config"]  # lit defines it before it runs this file.

here = Path(__file__).resolve().parent
programs = Path(os.environ.get("SN_BIN", here.parents[1] / "build" / "bin")).resolve()
llvm_programs = os.environ.get("SN_LLVM_BIN", "/usr/lib/llvm-22/bin")

config.name = "OpenRDU"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(programs.parent / "lit")
config.environment["PATH"] = os.pathsep.join([str(programs), llvm_programs, os.environ["PATH"]])
