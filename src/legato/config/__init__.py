"""Settings: arguments and flags, then `LEGATO_*` variables, then `legato.toml`."""

from legato.config.settings import Settings

__all__ = ["Settings"]
