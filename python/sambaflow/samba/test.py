"""The vendor's test harness, which public apps import but do not call."""

from openrdu import Error


class TestWithGold:
    """Can be imported, and refuses to be used: the vendor does not document what it checks."""

    __test__ = False  # The name would make pytest collect it.

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise Error(
            "TestWithGold is not supported; compare the results of session.run with the CPU's "
            "through samba.utils.assert_close"
        )
