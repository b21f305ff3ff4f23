"""A minimum cut: divides things between two sides so that the fewest groups of them are split."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable
from math import inf


def smallest_side(
    groups: Iterable[Collection[Hashable]], here: Collection[Hashable], there: Collection[Hashable]
) -> set[Hashable]:
    """What must join `here`, by augmenting paths. Whatever could go either way stays out."""
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for members in groups:
        way_in, way_out = object(), object()
        room[way_in][way_out] = 1
        for member in members:
            room[member][way_in] = room[way_out][member] = inf
    while True:
        came_from: dict[Hashable, Hashable] = dict.fromkeys(here)
        queue = deque(here)
        while queue and queue[0] not in there:
            start = queue.popleft()
            reached = [end for end, left in room[start].items() if left and end not in came_from]
            came_from |= dict.fromkeys(reached, start)
            queue += reached
        if not queue:
            return set(came_from)
        end = queue[0]
        while (start := came_from[end]) is not None:
            room[start][end] -= 1
            room[end][start] += 1
            end = start
