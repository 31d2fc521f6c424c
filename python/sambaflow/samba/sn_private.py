"""Another path by which apps import the parallel patterns."""

from sambaflow.samba.functional import *  # noqa: F403
