"""The Flower ClientApp, through which every reply leaves a site: answers masked, and failures without their data."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fedids.errors import InputError
from fedids_certs.documents import IdentityError
from fedids_client.dispatch import Site
from fedids_protocol import messages, transport
from fedids_protocol.errors import OutOfStepError, ProtocolError
from fedids_protocol.messages import MAX_REASON_CHARS, MaskedAnswers, Refusal, RefusalCause, Reply, RoundRequest
from fedids_protocol.query import Query
from fedids_protocol.secagg.masking import Masker

Handler = Callable[[bytes], Reply]


def masked_answers(site: Site, masker: Masker, serialised: bytes, request: RoundRequest | None = None) -> MaskedAnswers:
    """Answer a round's queries in their order, and mask the answers.

    Args:
        site: The site's state.
        masker: Its keys.
        serialised: The request as it arrived.
        request: The same, if the caller has already deserialised it to check it.
    """
    request = request or messages.unpack(RoundRequest, serialised)
    queries: Sequence[Query[Any]] = request.queries
    arrays = [array for query in queries for array in query.to_arrays(site.answer(query))]
    return MaskedAnswers(masked=masker.mask(request, serialised, arrays))


def client_app(handlers: Mapping[str, Handler], on_refusal: Callable[[Exception], None]) -> transport.ClientApp:
    """An app that replies to every message, with a `Refusal` if the handler raises.

    Args:
        handlers: By Flower's type of message. Each is given the serialised request.
        on_refusal: Is given the whole exception, which may quote the site's data and so must stay at the site.
    """

    def respond(handler: Handler, message: transport.Message, context: transport.Context) -> transport.Message:
        try:
            reply = handler(transport.blob_of(message))
        except Exception as error:  # Whatever the coordinator sent, the site answers and lives on.
            on_refusal(error)
            reply = refusal(error)
        return transport.Message(transport.carrying(messages.pack(reply)), reply_to=message)

    app = transport.ClientApp()
    for kind, handler in handlers.items():
        app.train(kind.removeprefix("train."))(partial(respond, handler))
    return app


def refusal(error: Exception) -> Refusal:
    """The reply for a failure. Only messages that are known not to quote the site's data are passed on."""
    if isinstance(error, ProtocolError | IdentityError):
        cause = RefusalCause.OUT_OF_STEP if isinstance(error, OutOfStepError) else RefusalCause.REJECTED
        return Refusal(cause=cause, reason=str(error)[:MAX_REASON_CHARS])
    if isinstance(error, InputError):
        reason = "its data or its policy could not be used; the site's own log says why"
        return Refusal(cause=RefusalCause.BAD_DATA, reason=reason)
    return Refusal(cause=RefusalCause.REJECTED, reason="it could not answer; the site's own log says why")
