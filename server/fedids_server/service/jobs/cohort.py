"""Which sites take part in a training, and in which protocol, from what they say before any row is counted."""

from collections import Counter
from collections.abc import Mapping

from fedids.errors import InputError
from fedids.records.concat import column_differences
from fedids_protocol import version
from fedids_protocol.messages import SiteInfo


def choose_protocol(coordinator: version.Protocols, sites: Mapping[str, version.Protocols]) -> int:
    """The highest of the coordinator's numbers that all the sites speak, or else the one that most of them speak."""

    def speakers(protocol: int) -> int:
        return sum(protocol in protocols for protocols in sites.values())

    return max(sorted(coordinator, reverse=True), key=speakers)  # Of equals, `max` gives the first.


def sites_without_protocol(protocol: int, sites: Mapping[str, version.Protocols]) -> dict[str, str]:
    """The sites that do not speak a training's protocol, each with a phrase that says who must upgrade."""
    reasons = {}
    for site, protocols in sorted(sites.items()):
        if protocol in protocols:
            continue
        # Whichever side is older must upgrade: this site, or those that hold the training back.
        is_older = max(protocols, default=0) < protocol
        older = [site] if is_older else [other for other in sorted(sites) if max(sites[other], default=0) == protocol]
        advice = f"upgrade fedids at {', '.join(older)}" if older else "it can join the next one"
        reasons[site] = f"speaks {version.describe(protocols)}, and this training protocol {protocol}: {advice}"
    return reasons


def sites_with_other_data(sites: Mapping[str, SiteInfo], *, has_model: bool) -> dict[str, str]:
    """The sites to leave out because of their data, each with a phrase that says why.

    Once the sites have trained together, a minority whose data has changed does not stop the others.

    Args:
        sites: What each site has said of itself. There is at least one.
        has_model: Whether the federation has a model.

    Raises:
        InputError: The sites' kinds of input or columns differ, and it is not for the coordinator to choose.
    """
    differing = _differences_from_majority(sites)
    if differing and not (has_model and _is_minority(differing, sites)):
        causes = [f"{site} {difference}" for site, difference in differing.items()]
        raise InputError(f"the sites disagree: {'; '.join(causes)}")
    misfits = {site: "has data that does not fit the model" for site, info in sites.items() if not info.fits_model}
    # Where most sites no longer fit the model, they have changed on purpose.
    return misfits | differing if _is_minority(misfits | differing, sites) else differing


def _is_minority(some: Mapping[str, str], sites: Mapping[str, SiteInfo]) -> bool:
    return 2 * len(some) < len(sites)


def _differences_from_majority(sites: Mapping[str, SiteInfo]) -> dict[str, str]:
    # A newer release computes more features. The sites are compared on those that all of them compute.
    feature_version = min(info.input_spec.feature_version for info in sites.values())
    specs = {site: info.input_spec.at_version(feature_version) for site, info in sites.items()}
    columns = {site: info.input_spec.training_columns(info.columns, feature_version) for site, info in sites.items()}

    spec_counts = Counter(specs.values())
    usual_spec = max(specs.values(), key=lambda spec: spec_counts[spec])
    column_counts = Counter(map(frozenset, columns.values()))
    usual_columns = max(columns.values(), key=lambda names: column_counts[frozenset(names)])

    differences = {}
    for site in sorted(sites):
        if specs[site] != usual_spec:
            differences[site] = "reads another kind of input"
        elif found := column_differences(usual_columns, columns[site]):
            differences[site] = " and ".join(found)
    return differences
