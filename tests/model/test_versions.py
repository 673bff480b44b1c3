import pytest

from contracts_dagster.model.versions import Pin, Version


def test_versions_order_as_semver_says():
    written = ["0.9", "1.0.0-2", "1.0.0-10", "1.0.0-rc.1", "1.0.0", "v1.2", "1.10", "2"]
    assert [str(version) for version in sorted(map(Version.parse, reversed(written)))] == written


@pytest.mark.parametrize(
    ("pin", "allowed", "refused"),
    [
        ("^1.2", "1.2.0 1.10.3", "1.1.9 2.0.0 2.0.0-rc.1"),
        ("^0.2", "0.2.0 0.9.0", "0.1.0 1.0.0"),
        ("~1.2", "1.2.0 1.2.9", "1.3.0"),
        ("~=1.2", "1.2.0 1.9.0", "2.0.0"),
        ("~=1.2.3", "1.2.4", "1.3.0 1.2.2"),
        ("1", "1.0.0 1.7.0", "2.0.0 0.9.0"),
        ("1.x", "1.7.0", "2.0.0"),
        ("1.2.*", "1.2.7", "1.3.0"),
        ("==1.2.3", "1.2.3", "1.2.4"),
        (">= 1.2, < 3", "1.2.0 2.9.0", "3.0.0 1.1.0"),
        (">1 <=2", "2.0.0 2.5.0", "1.9.0 3.0.0"),
        ("^1 || ^3", "1.1.0 3.0.0", "2.0.0"),
    ],
)
def test_pins(pin, allowed, refused):
    versions = f"{allowed} {refused}".split()
    assert [v for v in versions if Pin.parse(pin).allows(Version.parse(v))] == allowed.split()


@pytest.mark.parametrize("pin", ["", "latest", "^", ">=", "1 ||", "^^1", "1.2.3.4"])
def test_what_is_no_pin_is_refused(pin):
    with pytest.raises(ValueError, match="not a pin"):
        Pin.parse(pin)
