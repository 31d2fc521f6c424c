"""The SambaFlow API, on OpenRDU's compiler and simulator. It is not SambaNova's own package.

Only the names that the manual lists are public. Others may change, even without an underscore.
"""

from sambaflow import samba

__all__ = ["samba"]

# Apps compare this with the vendor's releases, of which this is the newest that is followed.
__version__ = "1.24.0"
