import pytest

from tests.orchestration.shop import Shop
from tests.orchestration.values.managers import AMOUNT, ID, Shelf, rows


@pytest.fixture
def shelf():
    return Shelf()


@pytest.fixture
def shop(tmp_path, instance, shelf):
    """Without a database."""
    shop = Shop(tmp_path, instance)
    shop.contract(properties=[ID, AMOUNT])
    shop.resources, shop.data = {"store": shelf}, rows(1, 2)
    return shop
