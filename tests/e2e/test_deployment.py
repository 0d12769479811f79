"""The Compose file and the systemd unit, as their own programs read them. No engine is needed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.stage import CHITAL, no_docker

ROOT = Path(__file__).parents[2]
FILLED = "POSTGRES_PASSWORD='p@ss/w$rd'\nDOCKER_GID=998\nCHITAL_PORT=8080\nCHITAL_HOME=/elsewhere\n"


def program(name, package):
    if not (found := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Put {name} on PATH ({package})")
    return found


@pytest.fixture
def config(tmp_path):
    """`docker-compose config` in a folder whose .env is the example, with these lines added."""
    compose = program("docker-compose", "conda-forge: docker-compose")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def config(lines, *options):
        (tmp_path / ".env").write_text((ROOT / ".env.example").read_text() + lines)
        environment = {"HOME": str(tmp_path), "DOCKER_HOST": no_docker(tmp_path)}
        argv = [compose, *options, "config", "--format=json"]
        return subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return config


@pytest.mark.heavy
def test_compose_accepts_each_profile_and_publishes_only_the_gateway_on_loopback(config):
    for options, more in [((), set()), (("--profile=ollama",), {"ollama"})]:
        result = config(FILLED, *options)
        assert (result.returncode, result.stderr) == (0, "")
        services = json.loads(result.stdout)["services"]
        assert services.keys() == {"bot", "worker", "postgres", *more}
        ports = [
            (name, port["host_ip"], port["published"], port["target"])
            for name, service in services.items()
            for port in service.get("ports", [])
        ]
        assert ports == [("bot", "127.0.0.1", "8080", 2026)]
    assert [name for name in services if "docker.sock" in str(services[name]["volumes"])] == ["worker"]
    for name in ("bot", "worker"):
        environment = services[name]["environment"]
        assert (environment["CHITAL_HOME"], environment["CHITAL_PORT"]) == ("/data", "2026")
        assert environment["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]


@pytest.mark.heavy
def test_compose_has_no_default_password(config):
    result = config("DOCKER_GID=998\n")
    assert result.returncode != 0
    assert "POSTGRES_PASSWORD" in result.stderr
    assert "openssl rand" in result.stderr


@pytest.mark.heavy
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "chital.service"
    unit.write_text(
        (ROOT / "deploy/chital.service").read_text().replace("/opt/chital/bin/chital", str(CHITAL))
    )
    argv = [program("systemd-analyze", "apt-get install systemd"), "verify", unit]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "chital" not in result.stderr  # an unknown key is only a warning
