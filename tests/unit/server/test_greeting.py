"""How long a training waits for the sites' replies to its greeting."""

from fedids_certs.authority import Authority
from fedids_certs.site import SiteIdentity
from fedids_protocol import version
from fedids_protocol.clock import Clock
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware, Contact
from fedids_server.service.job_runner import TrainingJobRunner
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.documents import JobState, TrainingJob


class SteppingClock(Clock):
    """Every sleep takes one second, after which `on_step` is called."""

    now_s = 100.0

    def on_step(self):
        pass

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += 1
        self.on_step()


def test_a_site_that_comes_back_without_a_common_protocol_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flower"))
    authority = Authority.create(tmp_path / "federation", "localhost", 9000)
    SiteIdentity.create(tmp_path / "west", authority.invitation, "west")
    key = authority.admit(tmp_path / "west" / "request.json").login_key
    clock = SteppingClock()
    superlink = EmbeddedSuperLink()
    auth = AuthMiddleware(superlink, authority, clock)
    job = TrainingJob()
    training = folders.enqueue(authority.folder, job)

    def call_as_first_release():
        auth.contacts[key] = Contact(clock.now_s, frozenset())

    start_s = clock.now_s
    auth.contacts[key] = Contact(start_s, version.spoken())
    clock.on_step = call_as_first_release
    TrainingJobRunner(superlink, auth, authority, training).run()

    assert training.report.state is JobState.FAILED
    assert "west is not there" in training.report.lines[0]
    assert clock.now_s - start_s < job.patience_s
