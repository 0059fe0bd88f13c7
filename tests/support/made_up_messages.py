"""Messages that a test makes up, and puts to the site "a" of a rig in place of the coordinator's main loop."""

from fedids_protocol import messages
from fedids_protocol.clock import SYSTEM_CLOCK
from fedids_protocol.messages import Hello, RoundRequest
from fedids_protocol.queries.schema import ListNames
from fedids_protocol.secagg.iblt import IBLT
from fedids_server.sites import Sites

NAMES = ListNames(iblt=IBLT(capacity=50, item_bytes=121))


def request(trip, *queries, cohort="abc"):
    return RoundRequest(run="run", attempt=0, round=trip, cohort=list(cohort), queries=list(queries or [NAMES]))


def hello(rig, roster=None, authority=None):
    signed = (authority or rig.authority).sign(roster or rig.authority.roster())
    return Hello(run="run", roster=signed.model_dump_json())


def exchange(rig, link, kind, message, max_s=60, clock=SYSTEM_CLOCK):
    """The site's reply, or None if there is none in time."""
    nodes = {"a": link.node(rig.authority.roster().sites[0].login_key)}
    sites = Sites(nodes, lambda _, waited_s: waited_s > max_s, clock=clock)
    packed = message if isinstance(message, bytes) else messages.pack(message)
    return dict(sites.replies(link, ["a"], kind, packed))["a"]


def assert_refused(rig, reply, cause):
    """The cause is given on both sides."""
    assert cause in reply.reason
    assert cause in rig.log("a")
    assert cause in rig.audit("a")[-1]["open"]["refusal"]
