"""The surroundings of a run."""


def use_mock_samba_runtime() -> bool:
    """False: apps skip their checks of values under the vendor's mock, and here values are real."""
    return False
