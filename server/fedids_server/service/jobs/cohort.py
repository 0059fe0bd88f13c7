"""Which sites take part in a training, from what they say before any row is counted."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from importlib.metadata import version

from fedids.errors import InputError
from fedids.records.concat import column_differences
from fedids_protocol.messages import SiteInfo


def odd_sites(sites: Mapping[str, SiteInfo], *, has_model: bool) -> dict[str, str]:
    """The sites to leave out, each with its reason.

    Once the sites have trained together, a few whose data has changed do not stop the others.
    """
    own = version("fedids")
    versions = [
        f"{name} runs fedids {it.version}, not {own}" for name, it in sorted(sites.items()) if it.version != own
    ]
    unlike = _unlike_most(sites)
    if versions or (unlike and not (has_model and _are_few(unlike, sites))):
        causes = [*versions, *(f"{name} {cause}" for name, cause in unlike.items())]
        raise InputError(f"the sites disagree: {'; '.join(causes)}")
    # Where most sites no longer fit the model, they have changed on purpose.
    misfits = {name: "has data that does not fit the model" for name, site in sites.items() if not site.fits_model}
    return misfits | unlike if _are_few(misfits | unlike, sites) else unlike


def _are_few(some: Mapping[str, str], sites: Mapping[str, SiteInfo]) -> bool:
    return 2 * len(some) < len(sites)


def _unlike_most(sites: Mapping[str, SiteInfo]) -> dict[str, str]:
    def usual(aspect: Callable[[SiteInfo], Hashable]) -> SiteInfo:
        commonest = Counter(map(aspect, sites.values())).most_common(1)[0][0]
        return next(site for site in sites.values() if aspect(site) == commonest)

    input_spec, columns = (
        usual(lambda site: site.input_spec).input_spec,
        usual(lambda site: frozenset(site.columns)).columns,
    )
    causes = {
        name: column_differences(columns, site.columns)
        if site.input_spec == input_spec
        else ["reads another kind of input"]
        for name, site in sorted(sites.items())
    }
    return {name: " and ".join(found) for name, found in causes.items() if found}
