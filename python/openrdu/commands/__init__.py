"""The subcommands of `openrdu`, which `openrdu.cli` finds by their files."""
