"""Asset pricing: shrinkage SDFs, nonlinear components, factor selection and risk premia."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
