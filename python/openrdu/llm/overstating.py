"""Names the work that the compiled steps do and the model does not need, which inflates figures."""

from typing import Any

from openrdu.llm.exporting import Request


def overstatements(model: Any, request: Request) -> list[str]:
    """A sentence for each cause, on which figures are too high."""
    config = model.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"]
    window = getattr(config, "sliding_window", None) if "sliding_attention" in kinds else None
    figures = "the times and the cache" if request.output_tokens else "the times"
    causes = []
    # Experts are modules of that name, or one stack of matrices.
    if any("expert" in name or weight.dim() == 3 for name, weight in model.named_parameters()):
        causes.append("the times, since a step of many tokens computes every expert for each")
    if window and window < request.cache_length - 1:
        causes.append(f"{figures}, since attention is charged for more than its window of {window}")
    if request.output_tokens and getattr(config, "kv_lora_rank", None):
        causes.append(f"{figures}, since latent attention caches its expanded keys and values")
    if request.output_tokens and getattr(config, "num_kv_shared_layers", None):
        causes.append(f"{figures}, since layers that share keys and values each cache them")
    return causes
