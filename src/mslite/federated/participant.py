"""What a client does with a message, the same over the network and in a simulation."""

from collections.abc import Callable

from flwr.app import Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod

from mslite.errors import Error
from mslite.federated.protocol import RejectedError, Task, Update, failure
from mslite.federated.secure import is_secure, secure_content, secure_task


def new_context() -> Context:
    """Where a client keeps its secrets between the steps of a secure round."""
    return Context(0, 0, {}, RecordDict(), {})


def answer(message: Message, context: Context, train: Callable[[Task], Update]) -> Message:
    def train_securely(message: Message, _: Context) -> Message:
        task = secure_task(message)
        return Message(secure_content(train(task), task), reply_to=message)

    try:
        if not is_secure(message):
            return Message(train(Task.of(message.content)).content(), reply_to=message)
        try:
            return secaggplus_mod(message, context, train_securely)
        except (KeyError, TypeError, ValueError) as error:  # As after a restart between its steps.
            return failure(f"the client cannot follow the secure round: {error}", message)
    except (Error, RejectedError) as error:
        return failure(str(error).partition("\n")[0], message)
