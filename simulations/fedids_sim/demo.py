"""The demonstration: four sites on synthetic traffic, each of which has met only some attacks."""

from pathlib import Path

from fedids_sim.traffic import generate

_FLOWS_A_SITE = 16_000
_ATTACKS_BY_SITE = (["scan", "beacon"], ["flood", "scan"], ["password"], ["exfiltration"])


def write_demo_sites(folder: Path, seed: int) -> list[Path]:
    files = [folder / f"site-{site}.log" for site in range(len(_ATTACKS_BY_SITE))]
    for site, (file, attacks) in enumerate(zip(files, _ATTACKS_BY_SITE, strict=True)):
        generate(file, _FLOWS_A_SITE, seed * len(files) + site, attacks)
    return files
