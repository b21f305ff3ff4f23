"""The exact passes, in the order that they run."""

from mslite.converter.passes import (
    attention,
    embedding,
    fuse_elementwise,
    fuse_linear,
    identities,
    layout,
    recognize,
    shapes,
    views,
)
from mslite.converter.passes.rewriter import Pass, rules_of

# Every pass also folds constants, merges common subexpressions and drops dead code.
PASSES = (
    Pass("simplify", rules_of(identities, shapes)),
    Pass("recognize", rules_of(identities, recognize, attention, embedding)),
    Pass("layout", rules_of(identities, layout)),
    Pass("fuse linear", rules_of(identities, views, fuse_linear)),
    Pass("fuse element-wise", rules_of(fuse_elementwise)),
)
