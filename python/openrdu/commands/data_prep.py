"""Tokenize text and pack it into HDF5 files for training.

The flags and the output are those of SambaNova's generative_data_prep. A line of a .jsonl file is
{"prompt": "...", "completion": "..."} or a list of those; a line of a .txt file is a completion.

Examples:
  openrdu data-prep pipeline --input_path reviews.jsonl --output_path prepared \\
    --pretrained_tokenizer openai-community/gpt2 --max_seq_length 1024 \\
    --input_packing_config single::drop --shuffle on_RAM --dev_ratio 0.1
  openrdu data-prep data_prep --input_path books.txt --output_path books.hdf5 \\
    --pretrained_tokenizer openai-community/gpt2
"""

import argparse
import importlib.util
import os

from openrdu.dataprep import options
from openrdu.dataprep.settings import Settings, Splitting
from openrdu.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    jobs = parser.add_subparsers(dest="preparation", metavar="JOB", required=True)

    def add_job(name: str, meaning: str, output: str) -> argparse.ArgumentParser:
        job = jobs.add_parser(
            name, help=meaning, description=__doc__, formatter_class=parser.formatter_class
        )
        job.set_defaults(refuse=job.error)
        options.add_shared_arguments(job, output)
        return job

    pipeline = add_job("pipeline", "shuffle, split and pack into a folder of files", "a folder")
    options.add_splitting_arguments(pipeline)
    add_job("data_prep", "pack into one file, in order", "a file whose name ends in .hdf5")


def run(args: argparse.Namespace) -> None:
    settings = Settings.among(vars(args))
    splitting = Splitting.among(vars(args)) if args.preparation == "pipeline" else None
    if splitting and (conflict := options.conflict_in(splitting)):
        args.refuse(conflict)
    if not splitting and settings.output_path.suffix != ".hdf5":
        args.refuse("--output_path must end in .hdf5; `pipeline` is the job that writes a folder")
    for package in ("h5py", "tqdm", "transformers"):
        if importlib.util.find_spec(package) is None:
            raise Error(f"preparing data needs {package}; run: pip install 'openrdu[data]'")
    # The tokenizers library has no other way to size its thread pool.
    os.environ["RAYON_NUM_THREADS"] = str(args.num_workers)
    # Only now, so that help and a wrong command line do not wait for transformers.
    from openrdu.dataprep import jobs

    if splitting:
        jobs.prepare_folder(settings, splitting)
    else:
        jobs.prepare_file(settings)
