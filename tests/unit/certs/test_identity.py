import json
import shutil

import pytest

from fedids_certs.authority import Authority
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation, Release
from fedids_certs.roster import Roster
from fedids_certs.site import SiteIdentity


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "federation", "coordinator.example", 8443)


def requested(authority, folder, name="plant"):
    SiteIdentity.create(folder, authority.invitation, name)
    return folder / "request.json"


def test_private_keys_are_private_and_nowhere_else(authority, tmp_path):
    authority.admit(requested(authority, tmp_path / "site"))
    secret = {file for file in tmp_path.glob("*/*") if b"PRIVATE" in file.read_bytes()}
    assert {file.name for file in secret} == {"authority.key", "server.pem", "login.key", "mask.key"}
    assert {file.stat().st_mode & 0o777 for file in secret} == {0o600}


def test_keys_are_never_overwritten(authority, tmp_path):
    requested(authority, tmp_path / "site")
    for again in (lambda: Authority.create(authority.folder, "x", 1), lambda: requested(authority, tmp_path / "site")):
        with pytest.raises(IdentityError, match="already holds keys"):
            again()


def test_a_request_is_checked_against_the_roster(authority, tmp_path):
    first, namesake = requested(authority, tmp_path / "a"), requested(authority, tmp_path / "b", "PLANT")
    authority.admit(first)
    once = authority.roster()
    authority.admit(first)
    assert authority.roster() == once
    with pytest.raises(IdentityError, match="another site is called"):
        authority.admit(namesake)
    with pytest.raises(IdentityError, match="keys of plant, which is on the roster"):
        authority.admit(first, "twin")
    with pytest.raises(IdentityError, match="another federation"):
        authority.admit(requested(Authority.create(tmp_path / "other", "x", 1), tmp_path / "c", "c"))
    authority.revoke("plant")
    with pytest.raises(IdentityError, match="was revoked"):
        authority.admit(first)


def test_renewal_keeps_the_fingerprint_and_old_invitations(authority):
    old = authority.invitation
    authority.renew()
    assert authority.invitation.authority != old.authority
    assert authority.invitation.fingerprint == old.fingerprint
    assert old.verified(Roster, authority.sign(Roster(serial=4))).serial == 4


def test_a_signature_holds_for_one_content_and_one_kind(authority):
    signed = authority.sign(Roster(serial=4))
    for kind, document in (
        (Release, signed),
        (Roster, signed.model_copy(update={"content": Roster().model_dump_json()})),
    ):
        with pytest.raises(IdentityError, match="not signed"):
            authority.invitation.verified(kind, document)


def test_an_invitation_cannot_smuggle_in_a_second_authority(authority, tmp_path):
    both = authority.invitation.authority + Authority.create(tmp_path / "other", "x", 1).invitation.authority
    assert Invitation(host="x", port=1, authority=both).authority == authority.invitation.authority


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 2}, "newer release"), ({"authority": "x"}, "damaged"), ({"port": 0}, "port")],
)
def test_a_bad_invitation_names_its_cause(authority, change, cause):
    with pytest.raises(IdentityError, match=cause):
        Invitation.parse(json.dumps(authority.invitation.model_dump() | change), "invitation.json")


@pytest.mark.parametrize("host", ["https://x", "x:8443", "two words", ""])
def test_a_bad_host_leaves_nothing(tmp_path, host):
    with pytest.raises(IdentityError, match="--host"):
        Authority.create(tmp_path / "federation", host, 8443)
    assert not (tmp_path / "federation").exists()


def test_a_restored_roster_is_accepted_once_renewed_but_revives_no_revoked_key(authority, tmp_path):
    for name in ("plant", "stolen"):
        authority.admit(requested(authority, tmp_path / name, name))
    site = SiteIdentity(tmp_path / "plant")
    restored = Authority(shutil.copytree(authority.folder, tmp_path / "backup"))
    authority.revoke("stolen")
    site.accept(authority.sign(authority.roster()))

    with pytest.raises(IdentityError, match=r"roster is older.*federation renew"):
        site.accept(restored.sign(restored.roster()))
    restored.renew()
    with pytest.raises(IdentityError, match="the key of stolen, which was revoked"):
        site.accept(restored.sign(restored.roster()))
    restored.revoke("stolen")
    site.accept(restored.sign(restored.roster()))
    assert [peer.name for peer in site.peers.roster.sites] == ["plant"]


def test_a_site_remembers_revocations_that_a_new_roster_lacks(authority, tmp_path):
    for name in ("plant", "stolen"):
        authority.admit(requested(authority, tmp_path / name, name))
    site = SiteIdentity(tmp_path / "plant")
    authority.revoke("stolen")
    site.accept(authority.sign(authority.roster()))
    (tmp_path / "new").mkdir()
    shutil.copy(authority.folder / "authority.key", tmp_path / "new")
    with pytest.raises(IdentityError, match="restore it with fedids federation init"):
        Authority(tmp_path / "new")

    restored = Authority.create(tmp_path / "new", "coordinator.example", 8443)
    restored.admit(tmp_path / "plant/request.json")
    site.accept(restored.sign(restored.roster()))
    restored.admit(tmp_path / "stolen/request.json")
    with pytest.raises(IdentityError, match="which was revoked"):
        site.accept(restored.sign(restored.roster()))
