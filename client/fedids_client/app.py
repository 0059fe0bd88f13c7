"""The Flower ClientApp. Only masked sums, or the reason for a refusal, come out of it."""

from collections.abc import Callable

from fedids.errors import InputError
from fedids_client.site import Site
from fedids_protocol import flower, messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.masks import Masker
from fedids_protocol.messages import Reply, Request


def client_app(site: Site, masker: Masker, on_refusal: Callable[[Exception], None]) -> flower.ClientApp:
    """`on_refusal` hears the whole cause, which may quote the site's data and so stays at the site."""
    app = flower.ClientApp()

    @app.train()
    def answer(message: flower.Message, context: flower.Context) -> flower.Message:
        try:
            packed = flower.blob_of(message)
            request = messages.unpack(Request, packed)
            answers = [values for question in request.questions for values in site.answer(question)]
            reply = Reply(masked=masker.mask(request, packed, answers))
        except (ProtocolError, InputError) as error:
            on_refusal(error)
            reply = Reply(refusal=str(error) if isinstance(error, ProtocolError) else "its data could not be used")
        return flower.Message(flower.carrying(messages.pack(reply)), reply_to=message)

    return app
