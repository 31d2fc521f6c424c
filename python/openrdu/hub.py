"""Finds a model's files, in a folder or on Hugging Face."""

import os
from pathlib import Path

import huggingface_hub
import transformers
from huggingface_hub import errors as hub_errors
from transformers import dynamic_module_utils

from openrdu.errors import Error

_TOKENIZER_FILES = ("*token*", "*vocab*", "*.model", "tekken.json")


def forbid_foreign_code() -> None:
    """Keeps transformers from running any code but that of a call with `trust_remote_code=True`."""
    # Loaders that call others do not pass `trust_remote_code=False` on, and those would then ask.
    dynamic_module_utils.TIME_OUT_REMOTE_CODE = 0
    # A model's config can make it download kernels, which are code.
    os.environ["USE_HUB_KERNELS"] = "NO"


def set_up_transformers() -> None:
    """Silences transformers and forbids foreign code. A command reports failures itself."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    forbid_foreign_code()


def find_config(name: str) -> Path:
    path = Path(name)
    if path.is_dir() and not (path / "config.json").is_file():
        raise Error(f"{name} has no config.json; give a folder that save_pretrained wrote")
    if path.exists():
        return path / "config.json" if path.is_dir() else path
    try:
        return Path(huggingface_hub.hf_hub_download(name, "config.json"))
    except hub_errors.HFValidationError as error:
        raise Error(
            f"{name} is neither a folder nor a name on Hugging Face, such as OWNER/MODEL"
        ) from error
    except hub_errors.GatedRepoError as error:
        raise Error(
            f"{name} is gated; accept its licence on huggingface.co and run `hf auth login`, or "
            "give a folder that holds its files"
        ) from error
    except (OSError, ValueError, hub_errors.EntryNotFoundError) as error:
        raise Error(
            f"{name} is not a folder, and its config.json could not be downloaded from Hugging "
            f"Face ({type(error).__name__}); check the name, the network and `hf auth login`"
        ) from error


def lacks_tokenizer(path: Path) -> bool:
    """For such a folder, transformers would blame a missing package, or make up a vocabulary."""
    return path.exists() and not any(any(path.glob(files)) for files in _TOKENIZER_FILES)
