"""The schema that apps hand to `SambaConfig`."""


class SNConfig:
    """Asks for nothing, since `parse_app_args` has checked the arguments."""
