"""The commands that every app has."""

import argparse
from typing import Any

from torch import nn

from openrdu.files import PathLike
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._session import session
from sambaflow.samba.utils.measuring import measure_performance, measure_sections
from sambaflow.samba.utils.pef_utils import get_pefmeta
from sambaflow.samba.utils.utils import trace_graph


def common_app_driver(
    args: argparse.Namespace,
    model: nn.Module,
    inputs: Any,
    optim: Any = None,
    name: str = "",
    app_dir: PathLike = "",
    squeeze_bs_dim: bool = False,
    init_output_grads: bool = True,
    get_output_grads: bool = True,
) -> None:
    """Runs `compile`, `measure-performance` or `measure-sections`, and ignores other commands."""
    note_ignored(app_dir=app_dir, squeeze_bs_dim=squeeze_bs_dim)
    note_ignored(init_output_grads=not init_output_grads, get_output_grads=not get_output_grads)
    if args.command == "compile":
        metadata = get_pefmeta(args, model)
        session.compile(model, inputs, optim, name, config_dict=vars(args), pef_metadata=metadata)
    elif args.command == "measure-sections":
        trace_graph(model, inputs, optim, config_dict=vars(args))
        measure_sections(model, inputs, json=args.bench_report_json, inference=args.inference)
    elif args.command == "measure-performance":
        trace_graph(model, inputs, optim, config_dict=vars(args))
        measure_performance(
            model,
            inputs,
            args.batch_size,
            inference=args.inference,
            run_graph_only=args.run_graph_only,
            n_iterations=args.num_iterations,
            json=args.bench_report_json,
            min_duration=args.min_duration,
        )
