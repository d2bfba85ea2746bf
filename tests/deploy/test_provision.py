import subprocess

import pytest


def contents(deployment):
    return {path: path.read_bytes() for path in deployment.folder.rglob("*") if path.is_file()}


def vouches_for(deployment, *check):
    authority, certificate = deployment.secrets / "ca.crt", deployment.secrets / "mosquitto/server.crt"
    command = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", authority, *check]
    return subprocess.run([*command, certificate], capture_output=True).returncode == 0


def test_secrets_are_long_distinct_unprinted_and_closed_to_other_users(blank):
    said = blank.provision("init", "river.example.org").stdout + blank.provision("add-station", "up").stdout
    secrets = [*blank.env.values(), *map(blank.password, ("up", "streamproc.lab", "streamproc.observer"))]
    assert len(set(secrets)) == len(secrets)
    hashes = (blank.secrets / "mosquitto/passwords").read_text()
    assert all(len(secret) >= 32 and secret not in said + hashes for secret in secrets)
    for private in (".env", "secrets", "secrets/ca.key", "secrets/clients/up.env"):
        assert (blank.folder / private).stat().st_mode & 0o077 == 0


def test_a_renewed_certificate_names_the_new_hosts_under_the_same_authority(deployment):
    authority = (deployment.secrets / "ca.crt").read_text()
    assert vouches_for(deployment, "-verify_hostname", "river.example.org")
    assert not vouches_for(deployment, "-verify_ip", "192.0.2.7")
    assert deployment.provision("renew", "192.0.2.7").returncode == 0
    assert vouches_for(deployment, "-verify_ip", "192.0.2.7")
    assert vouches_for(deployment, "-verify_hostname", "mosquitto")
    assert not vouches_for(deployment, "-verify_hostname", "river.example.org")
    assert (deployment.secrets / "ca.crt").read_text() == authority


def test_what_is_refused_changes_nothing(deployment):
    before = contents(deployment)
    for arguments, cause in {
        ("init", "river.example.org"): "exists already",
        ("add-station", "up"): "exists already",
        ("add-station", "streamproc.lab"): "not a station id",
        ("add-station", "+"): "not a station id",
        ("remove-station", "elsewhere"): "there is no station",
        ("renew", "mqtts://river.example.org"): "is not a host",
    }.items():
        done = deployment.provision(*arguments)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert contents(deployment) == before


@pytest.mark.parametrize("arguments", [("init", "river.example.org:8883"), ("add-station", "up")])
def test_a_false_start_leaves_the_way_clear(blank, arguments):
    assert blank.provision(*arguments).returncode == 2
    assert blank.provision("init", "river.example.org").returncode == 0
