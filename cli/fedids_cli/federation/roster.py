"""`fedids federation`: make a federation, and keep its roster and its certificates."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import Folder


def init(
    folder: Folder,
    host: Annotated[str, Option(metavar="NAME", help="The name or address at which the sites reach this machine.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The one port that the sites use.")],
) -> None:
    """Make the federation's certificate authority, and DIR/invitation.json for the sites.

    If DIR holds a backup of authority.key, the same federation is restored.
    """
    from fedids_certs.authority import Authority, is_federation

    is_restored = is_federation(folder)
    invitation = Authority.create(folder, host, port).invitation
    if is_restored:
        print(f"Restored the federation {invitation.fingerprint} from its key.")
        print("Admit each site's request.json again, under its old name, and train.")
        print(f"Sites need the new invitation.json only if {invitation.address} is a new address.")
        return
    print(f"Send {folder / 'invitation.json'} to each site. It holds no secret.")
    print(f"Compare this fingerprint with theirs, by another channel: {invitation.fingerprint}")


def admit(
    folder: Folder,
    request: Annotated[Path, Argument(metavar="REQUEST", help="A site's request.json.")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Another name than the one it asks for.")] = None,
) -> None:
    """Put a site on the roster."""
    from fedids_certs.authority import Authority

    site = Authority(folder).admit(request, name)
    print(f"Admitted {site.name}. Compare this fingerprint with theirs, by another channel: {site.fingerprint}")


def revoke(folder: Folder, site: Annotated[str, Argument(metavar="SITE", help="Its name or fingerprint.")]) -> None:
    """Take a site off the roster. A running coordinator shuts it out at once."""
    from fedids_certs.authority import Authority

    print(f"Revoked {Authority(folder).revoke(site).name}.")


def renew(folder: Folder) -> None:
    """Renew the certificates. A running coordinator takes them up."""
    from fedids_certs.authority import Authority

    authority = Authority(folder)
    authority.renew()
    print(f"The coordinator's certificate now expires on {authority.server_expires:%Y-%m-%d}.")
