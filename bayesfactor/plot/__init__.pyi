from . import rates as rates
from . import sdf as sdf
