"""Parameters."""

from sambaflow.samba.nn.parameter import SambaParameter

__all__ = ["SambaParameter"]
