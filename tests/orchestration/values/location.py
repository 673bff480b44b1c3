"""A code location for the multiprocess executor. The file `fate` in its folder says what befalls a load."""

import os
import signal
from pathlib import Path

import dagster as dg
import pandas as pd

from tests.orchestration.shop import Shop, child
from tests.orchestration.values.managers import rows


def fate(path):
    file = path.with_name("fate")
    return file.exists() and file.read_text()


class Mortal(dg.UPathIOManager):
    def dump_to_path(self, context, obj, path):
        torn = fate(path) == "killed while storing"
        obj.assign(**{"amount": -1} if torn else {}).to_parquet(path)
        self.has_stored = True
        if torn:
            os.kill(os.getpid(), signal.SIGKILL)

    def load_from_path(self, context, path):
        if fate(path) == "killed after storing" and hasattr(self, "has_stored"):
            os.kill(os.getpid(), signal.SIGKILL)
        return pd.read_parquet(path)


def deploy(shop, **options):
    @dg.asset(io_manager_key="store")
    def refunds() -> pd.DataFrame:
        return pd.DataFrame(rows(1, amount=-1))

    shop.resources = {"store": Mortal(shop.folder)}
    orders = shop.audited(data=lambda: pd.DataFrame(rows(1, 2)), io_manager_key="store")
    jobs = [dg.define_asset_job("processes", executor_def=dg.multiprocess_executor)]
    assets = orders, refunds, child(), child("losses", "refunds")
    return shop.enforce(*assets, definitions={"jobs": jobs}, **options)


def job(folder):
    return deploy(Shop(Path(folder), None)).resolve_job_def("processes")
