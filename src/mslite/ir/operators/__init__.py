"""Every operator, a family a file. Importing this package fills the opcode table."""

from mslite.ir.operators.attention import *
from mslite.ir.operators.bits import *
from mslite.ir.operators.byte_layers import *
from mslite.ir.operators.byte_products import *
from mslite.ir.operators.compressed import *
from mslite.ir.operators.control import *
from mslite.ir.operators.convolution import *
from mslite.ir.operators.cumulative import *
from mslite.ir.operators.elementwise import *
from mslite.ir.operators.fourier import *
from mslite.ir.operators.grids import *
from mslite.ir.operators.images import *
from mslite.ir.operators.indexing import *
from mslite.ir.operators.linear import *
from mslite.ir.operators.markers import *
from mslite.ir.operators.movement import *
from mslite.ir.operators.pointwise import *
from mslite.ir.operators.pooling import *
from mslite.ir.operators.quantized import *
from mslite.ir.operators.random import *
from mslite.ir.operators.reduction import *
from mslite.ir.operators.scatter import *
from mslite.ir.operators.sorting import *
from mslite.ir.operators.spectra import *
from mslite.ir.operators.window import *
