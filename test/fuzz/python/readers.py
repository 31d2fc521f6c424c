"""Fuzzes the readers that are written in Python: `readers.py TARGET [LIBFUZZER_ARGUMENT...]`.

A reader may refuse its input with an `Error`. Any other exception is a finding.
"""

import contextlib
import math
import sys
import tempfile
import warnings
from pathlib import Path


def read_trace(file):
    from openrdu.serving import traces

    requests = traces.read_trace(file).requests
    arrivals = [each.arrival for each in requests]
    assert arrivals[0] == 0 and arrivals == sorted(arrivals) and math.isfinite(arrivals[-1])
    assert all(each.input_tokens > 0 and each.output_tokens > 0 for each in requests)


def read_study(file):
    from openrdu.explore import study

    assert all(variable.values for variable in study.read_study(file).variables)


TARGETS = {"trace": read_trace, "study": read_study}


def main():
    import atheris

    with atheris.instrument_imports(include=["openrdu", "yaml", "dateutil"]):
        import openrdu.explore.study
        import openrdu.serving.traces

    warnings.simplefilter("ignore")
    target = TARGETS[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as folder:

        def run(data):
            (file := Path(folder, "input")).write_bytes(data)
            with contextlib.suppress(openrdu.Error):
                target(file)

        atheris.Setup(sys.argv, run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
