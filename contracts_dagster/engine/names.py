"""Which stored column a declared one is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


def match_names(declared: Sequence[str], stored: Iterable[str]) -> dict[str, str]:
    """Each declared name's stored one: the same, else the only one that is equal but for case and outer spaces."""
    present = dict.fromkeys(stored)
    matches = {name: name for name in declared if name in present}
    alike = defaultdict(list)
    for name in present:
        if name not in matches:
            alike[name.strip().casefold()].append(name)
    for name in declared:
        if name not in matches and len(found := alike.pop(name.strip().casefold(), [])) == 1:
            matches[name] = found[0]
    return matches
