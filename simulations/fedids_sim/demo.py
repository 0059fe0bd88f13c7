"""The demonstration: four sites on synthetic traffic, each of which has met only some attacks."""

from pathlib import Path

from fedids_sim.synthetic.traffic import generate

_FLOWS_A_SITE = 16_000
_NEW_FLOWS = 8_000
_ATTACKS_BY_SITE = (["scan", "beacon"], ["flood", "scan"], ["password"], ["exfiltration"])


def write_demo_sites(folder: Path, seed: int) -> list[Path]:
    files = [folder / f"site-{site}.log" for site in range(len(_ATTACKS_BY_SITE))]
    for site, (file, attacks) in enumerate(zip(files, _ATTACKS_BY_SITE, strict=True)):
        generate(file, _FLOWS_A_SITE, seed * len(files) + site, attacks)
    return files


def write_new_traffic(folder: Path, seed: int) -> Path:
    """The first site's devices again, now under the attacks that only the other sites have met."""
    unseen = sorted({name for attacks in _ATTACKS_BY_SITE for name in attacks} - set(_ATTACKS_BY_SITE[0]))
    generate(folder / "new-traffic.log", _NEW_FLOWS, seed * len(_ATTACKS_BY_SITE), unseen)
    return folder / "new-traffic.log"
