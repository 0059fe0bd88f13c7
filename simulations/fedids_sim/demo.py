"""The data of `fedids demo`: four sites with synthetic traffic, each of which has met only some attacks."""

from pathlib import Path

from fedids_sim.synthetic.traffic import generate

_FLOWS_A_SITE = 16_000
_NEW_FLOWS = 8_000
_ATTACKS_BY_SITE = (["scan", "beacon"], ["flood", "scan"], ["password"], ["exfiltration"])


def write_demo_sites(folder: Path, seed: int) -> list[Path]:
    """Write a labelled log for each site, and return their paths."""
    files = []
    for site, attacks in enumerate(_ATTACKS_BY_SITE):
        file = folder / f"site-{site}.log"
        generate(file, _FLOWS_A_SITE, _site_seed(seed, site), attacks)
        files.append(file)
    return files


def write_new_traffic(folder: Path, seed: int) -> Path:
    """Write a log of the first site's devices, under the attacks that only the other sites have met."""
    all_attacks = {name for attacks in _ATTACKS_BY_SITE for name in attacks}
    unseen = sorted(all_attacks - set(_ATTACKS_BY_SITE[0]))
    file = folder / "new-traffic.log"
    generate(file, _NEW_FLOWS, _site_seed(seed, site=0), unseen)
    return file


def _site_seed(seed: int, site: int) -> int:
    return seed * len(_ATTACKS_BY_SITE) + site
