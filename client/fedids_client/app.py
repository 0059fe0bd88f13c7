"""The Flower ClientApp."""

from collections.abc import Callable, Mapping
from functools import partial

from fedids.errors import InputError
from fedids_certs.documents import IdentityError
from fedids_client.dispatch import Site
from fedids_protocol import messages, transport
from fedids_protocol.errors import OutOfStepError, ProtocolError
from fedids_protocol.messages import MAX_REASON_CHARS, MaskedAnswers, Refusal, RefusalCause, Reply, RoundRequest
from fedids_protocol.secagg.masking import Masker

Handler = Callable[[bytes], Reply]


def masked_answers(site: Site, masker: Masker, packed: bytes, request: RoundRequest | None = None) -> Reply:
    request = request or messages.unpack(RoundRequest, packed)
    answers = [values for query in request.queries for values in site.answer(query)]
    return MaskedAnswers(masked=masker.mask(request, packed, answers))


def client_app(handlers: Mapping[str, Handler], on_refusal: Callable[[Exception], None]) -> transport.ClientApp:
    """`handlers` are by type of message. `on_refusal` hears the whole cause, which may quote the site's data."""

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
    """Only causes that are known not to quote the site's data are passed on."""
    if isinstance(error, ProtocolError | IdentityError):
        cause = RefusalCause.OUT_OF_STEP if isinstance(error, OutOfStepError) else RefusalCause.REJECTED
        return Refusal(cause=cause, reason=str(error)[:MAX_REASON_CHARS])
    if isinstance(error, InputError):
        reason = "its data or its policy could not be used; the site's own log says why"
        return Refusal(cause=RefusalCause.BAD_DATA, reason=reason)
    return Refusal(cause=RefusalCause.REJECTED, reason="it could not answer; the site's own log says why")
