"""The first round of schema discovery: the names of the sites' columns and labels."""

from dataclasses import dataclass

from fedids.errors import InputError, listed
from fedids.features.input_spec import InputSpec
from fedids.features.versions import FIRST_VERSION
from fedids_protocol.queries.schema import NAME_BYTES, ListNames, NameKind, untagged
from fedids_server.engine.stage import Stage, gather

_EXPECTED_NAMES = 600


@dataclass(frozen=True)
class Names:
    """What the sites' data is called.

    Attributes:
        input_spec: The kind of input, which all sites share.
        columns: The columns, which all sites share.
        labels: Every site's labels, as tagged names.
        withdrawn: Classes of the current model that some site has taken back.
    """

    input_spec: InputSpec
    columns: list[str]
    labels: list[str]
    withdrawn: list[str]


def list_names(feature_version: int = FIRST_VERSION) -> Stage[Names]:
    """Collect the names. Sites with flows list the features of this version.

    Raises:
        InputError: The sites' columns or kinds of input differ.
    """
    items = yield from gather(
        lambda iblt: ListNames(iblt=iblt, feature_version=feature_version), _EXPECTED_NAMES, NAME_BYTES
    )
    sites_by_name = {item.decode(errors="replace"): sites for item, sites in items.items()}

    def of_kind(*kinds: NameKind) -> list[str]:
        return [name for name in sites_by_name if any(kind.is_tag_of(name) for kind in kinds)]

    def only(kind: NameKind) -> str | None:
        return next(map(untagged, of_kind(kind)), None)

    all_sites = sum(sites_by_name[name] for name in of_kind(NameKind.INPUT))
    must_be_shared = of_kind(NameKind.COLUMN, NameKind.INPUT, NameKind.TIME, NameKind.ENTITY)
    if disputed := [untagged(name) for name in must_be_shared if sites_by_name[name] != all_sites]:
        raise InputError(f"the sites' columns differ: not all have {listed(disputed)}")
    input_fields = {"kind": only(NameKind.INPUT), "time": only(NameKind.TIME), "entity": only(NameKind.ENTITY)}
    return Names(
        input_spec=InputSpec.model_validate(input_fields).at_version(feature_version),
        columns=[untagged(name) for name in of_kind(NameKind.COLUMN)],
        labels=of_kind(NameKind.BENIGN, NameKind.ATTACK),
        withdrawn=[untagged(name) for name in of_kind(NameKind.WITHDRAWN)],
    )
