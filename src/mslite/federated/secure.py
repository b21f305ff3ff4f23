"""A round whose server learns only the mean change, by Flower's SecAgg+."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.common import Code, FitIns, FitRes, Parameters, Status
from flwr.common import ndarrays_to_parameters as to_parameters
from flwr.common import parameters_to_ndarrays as from_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key

from mslite.federated.compression import Vector
from mslite.federated.protocol import Clients, RejectedError, Task, Update

LEAST_CLIENTS = 3
BYTES_PER_WEIGHT = 8
# A client shares its secrets with this many, so that a round's cost stays in proportion.
_NEIGHBOURS = 9
# A change is scaled by samples / _MOST_SAMPLES, and rounded to one of _LEVELS between -8 and 8.
_MOST_SAMPLES, _LEVELS, _MODULUS = 10_000, 2**30, 2**50


class SecureRound(SecAggPlusWorkflow):
    """Flower has SecAgg+ only for its legacy API, so this also plays that API's grid and strategy.

    After `run`, `samples` has the nodes whose changes count, and `reasons` those that dropped out.
    """

    def __init__(self, clients: Clients, nodes: Sequence[int], task: Task) -> None:
        shares = min(len(nodes), _NEIGHBOURS)
        super().__init__(
            shares,
            shares // 2 + 1,
            max_weight=_MOST_SAMPLES,
            quantization_range=_LEVELS,
            modulus_range=_MODULUS,
        )
        self._clients, self._nodes, self._task = clients, nodes, task
        self._mean: Vector | None = None
        self.samples: dict[int, int] = {}
        self.reasons: dict[int, str] = {}

    def run(self) -> Vector:
        state = RecordDict(
            {
                MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: self._task.round}),
                MAIN_PARAMS_RECORD: ArrayRecord(),
            }
        )
        context = LegacyContext(Context(0, 0, {}, state, {}), strategy=cast(Any, self))
        try:
            self(cast(Any, self), context)
        except Exception as error:  # Flower checks nothing that a client sends in these steps.
            raise RejectedError(f"a client broke the secure protocol ({error})") from None
        if self._mean is None:
            raise RejectedError("too few clients stayed to remove the masks")
        if self._mean.size != len(self._task.weights) // 4 or not np.isfinite(self._mean).all():
            raise RejectedError("the secure sum has the wrong shape, or is not finite")
        return self._mean

    def share_keys_stage(self, grid: Any, context: LegacyContext, state: Any) -> bool:
        """Flower would later ask for the secrets of those who left before sharing any, and fail."""
        has_enough = super().share_keys_stage(grid, context, state)
        state.sampled_node_ids = set(state.active_node_ids)
        for neighbours in state.nid_to_neighbours.values():
            neighbours.intersection_update(state.active_node_ids)
        return has_enough

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        replies = list(self._clients.exchange(messages))
        self.reasons |= {
            x.metadata.src_node_id: str(x.error.reason) for x in replies if x.has_error()
        }
        return replies

    def configure_fit(self, *_: object) -> list[tuple[Any, FitIns]]:
        instructions = FitIns(Parameters([], ""), self._task.values())
        return [(SimpleNamespace(node_id=node), instructions) for node in self._nodes]

    def aggregate_fit(self, _: int, results: list[tuple[Any, FitRes]], __: object) -> Any:
        self.samples = {proxy.node_id: result.num_examples for proxy, result in results}
        self._mean = from_parameters(results[0][1].parameters)[0].astype(np.float32)
        return None, {}


def is_secure(message: Message) -> bool:
    return RECORD_KEY_CONFIGS in message.content.config_records


def secure_task(message: Message) -> Task:
    return Task.of_values(recorddict_to_fitins(message.content, keep_input=True).config)


def secure_content(update: Update, task: Task) -> RecordDict:
    """What Flower's client mod then masks. The server cannot check it, so the client does."""
    change = update.checked_change(task, np.inf).astype(np.float64)
    samples = min(update.samples, _MOST_SAMPLES)
    return fitres_to_recorddict(
        FitRes(Status(Code.OK, ""), to_parameters([change]), samples, {}), True
    )
