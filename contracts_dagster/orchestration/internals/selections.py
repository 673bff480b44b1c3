"""Keeps an asset that cannot be run out of users' selections.

Dagster refuses a job, a run request or a `--select` whose wildcard takes in such an asset. Those may be made after
`enforce`, and all that they share is `AssetSelection.resolve`.
"""

from collections.abc import Set as AbstractSet
from functools import wraps
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_selection import KeysAssetSelection


def select_only_by_key(key: dg.AssetKey) -> None:
    """From now on, in this process, no selection but `AssetSelection.assets` finds this asset."""
    usual = dg.AssetSelection.resolve

    @wraps(usual)
    def resolve(self: dg.AssetSelection, *arguments: Any, **options: Any) -> AbstractSet[dg.AssetKey]:
        keys: AbstractSet[dg.AssetKey] = usual(self, *arguments, **options)
        return keys - {key} if key in keys and not isinstance(self, KeysAssetSelection) else keys

    dg.AssetSelection.resolve = resolve  # type: ignore[method-assign]
