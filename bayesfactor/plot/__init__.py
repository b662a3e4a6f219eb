"""Plots. Each returns its matplotlib Axes or Figure and never shows it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
