"""The exact passes, in the order that they run."""

from mslite.converter.passes import (
    attention,
    backward,
    broadcasts,
    embedding,
    fuse_elementwise,
    fuse_linear,
    identities,
    layout,
    recognize,
    shapes,
    views,
)
from mslite.converter.passes.integers import layers, leftovers, movement, products
from mslite.converter.passes.rewriter import Pass, rules_of
from mslite.converter.passes.unread_rows import skip_unread_rows

# Every pass also folds constants, merges common subexpressions and drops dead code.
PASSES = (
    Pass("simplify", rules_of(identities, shapes, broadcasts)),
    Pass("recognize", rules_of(identities, recognize, attention, embedding)),
    Pass("layout", rules_of(identities, layout)),
    Pass("fuse linear", rules_of(identities, views, backward, fuse_linear)),
    Pass(
        "rows and integers",
        rules_of(identities, views, movement, products, layers, fuse_linear),
        first=skip_unread_rows,
    ),
    Pass("spell out quantization", rules_of(identities, leftovers)),
    Pass("fuse element-wise", rules_of(fuse_elementwise)),
)
