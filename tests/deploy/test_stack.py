"""What can be run of the compose file and the Kubernetes manifest without containers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from service.storage.audiences import Audiences
from tests.heads import poses
from tests.servers import RedisServer, Service, eventually
from tests.storage.looks import counts, stored

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]


def make_secrets(folder):
    for mount in SERVICES["secrets"]["volumes"][1:]:
        (folder / Path(mount).name).mkdir(parents=True, exist_ok=True)
    subprocess.run(["sh", ROOT / "deploy/make-secrets"], cwd=folder, check=True, umask=0o077)
    return {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/*")}


@pytest.fixture
def in_container(tmp_path):
    """Runs a command through the replica's entry point, with the secrets in `tmp_path`."""

    def run(*command, entrypoint=SERVICES["foreview"]["entrypoint"], **env):
        shell, flag, script, name = entrypoint
        script = script.replace("$$", "$").replace("/secrets", str(tmp_path / "foreview"))
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"} | env
        return subprocess.check_output([shell, flag, script, name, *command], env=env, text=True)

    return run


def exported(folder, **env):
    script = ". foreview/env; . foreview/database; env"
    listing = subprocess.check_output(["sh", "-c", script], cwd=folder, env=env)
    return dict(line.split("=", 1) for line in listing.decode().split() if "FOREVIEW_" in line)


def test_secrets_are_made_once_and_differ_between_stacks(tmp_path):
    ours, theirs = make_secrets(tmp_path / "ours"), make_secrets(tmp_path / "theirs")
    assert make_secrets(tmp_path / "ours") == ours
    assert len(ours) == 5 and not set(ours.values()) & set(theirs.values())


@pytest.mark.parametrize("name", ["foreview", "postgres", "redis"])
def test_a_service_can_read_the_secrets_that_it_names_and_sees_no_others(tmp_path, name):
    make_secrets(tmp_path)
    mounts = [mount for mount in SERVICES[name]["volumes"] if "secrets" in mount]
    assert mounts == [f"{name}-secrets:/secrets:ro"]
    files = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / name).iterdir()}
    assert files == dict.fromkeys(re.findall(r"/secrets/([\w.]+)", str(SERVICES[name])), 0o644)


def test_an_operator_can_replace_or_clear_a_secret(tmp_path):
    make_secrets(tmp_path)
    env = exported(tmp_path, FOREVIEW_SECRET="", FOREVIEW_ADMIN_KEY="mine")
    assert (env["FOREVIEW_SECRET"], env["FOREVIEW_ADMIN_KEY"]) == ("", "mine")


def test_the_generated_secrets_lead_to_a_prediction(start, tmp_path, in_container, postgres):
    redis = start(RedisServer, config=make_secrets(tmp_path)["redis/redis.conf"])
    env = exported(tmp_path)
    env["FOREVIEW_REDIS"] = env["FOREVIEW_REDIS"].replace("@redis", f"@127.0.0.1:{redis.port}")
    postgres.query("CREATE DATABASE foreview")
    address = f"@127.0.0.1:{postgres.port}"
    env["FOREVIEW_DATABASE"] = env["FOREVIEW_DATABASE"].replace("@postgres", address)
    service = start(Service, env=env)
    token = in_container("token", "viewer-1").strip()

    def bearer(credential):
        return {"Authorization": f"Bearer {credential}"}

    post = {"poses": poses(0, yaw=30)}
    assert service.ready().post("viewer-1", post).status_code == 401
    reply = service.post("viewer-1", post, headers=bearer(token)).json()
    assert reply["windows"][0]["yaw"] == pytest.approx(30, abs=5)
    assert eventually(lambda: service.metric("foreview_redis_up")) == 1
    assert service.http.get("/admin/videos", headers=bearer(env["FOREVIEW_ADMIN_KEY"])).json() == []
    assert not service.data.exists()


def test_an_earlier_stack_keeps_its_secrets_and_its_volume_comes_along_once(
    tmp_path, in_container, postgres
):
    earlier = make_secrets(tmp_path)
    for name in ("foreview/database", "postgres/password", "redis/redis.conf"):
        (tmp_path / name).unlink()
    now = make_secrets(tmp_path)
    assert all(now[name] == earlier[name] for name in ("foreview/env", "redis/redis.conf"))
    assert now["postgres/password"].strip() in now["foreview/database"]

    volume = shutil.copytree(ROOT / "tests/storage/released", tmp_path / "volume")
    upgrade = [word.replace("/data", str(volume)) for word in SERVICES["upgrade"]["command"]]
    env = {"FOREVIEW_DATABASE": postgres.new_database()}
    (tmp_path / "empty").mkdir()
    assert in_container(*upgrade[:2], tmp_path / "empty", *upgrade[3:], **env) == ""
    assert "2 cubes" in in_container(*upgrade, **env)
    in_container("videos", "reset", "seeded", **env)
    assert in_container(*upgrade, **env) == ""
    listing = in_container("videos", "list", **env)
    assert "film" in listing and "seeded" not in listing


def test_a_backup_and_a_restore_keep_the_password_out_of_arguments(
    tmp_path, in_container, postgres, opened
):
    make_secrets(tmp_path)
    url = postgres.new_database().replace("@", ":hunter2@")
    Audiences(opened(url)).save(counts(1, {"film": [0]}))
    arguments, backup = tmp_path / "arguments", tmp_path / "backup"
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; open({str(arguments)!r}, 'a').write(repr(sys.orig_argv))"
    )
    env = {"FOREVIEW_DATABASE": url, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}

    page = (ROOT / "docs/deployment.md").read_text("utf-8")
    back_up, restore = re.findall(r':/backup" (.*)', page)
    assert back_up == "--entrypoint sh foreview /back-up"
    assert "./deploy/back-up:/back-up:ro" in SERVICES["foreview"]["volumes"]
    script = (ROOT / "deploy/back-up").read_text().replace("/backup", str(backup))
    in_container(entrypoint=["sh", "-c", script, "sh"], **env)
    Audiences(opened(url)).reset("film")
    in_container(*restore.replace("/backup", str(backup)).split()[1:], **env)

    assert stored(opened(backup), "film") == stored(opened(url), "film") == {0: 1}
    assert arguments.read_text().count("copy") >= 2 and "hunter2" not in arguments.read_text()


@pytest.mark.parametrize("page", ["deployment", "operations", "storage"])
def test_no_documented_command_has_a_secret_in_its_arguments(page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    # Neither standard input nor the shell's own `export` makes arguments of a process.
    commands = re.sub(r"(?s:<<END\n.*?\nEND)|^export .*", "", commands, flags=re.M)
    secret = r"\$\{?(?:TOKEN|FOREVIEW_(?:SECRET|ADMIN_KEY|DATABASE|REDIS))|PASSWORD@|\$\(openssl"
    assert commands and not re.findall(secret, commands)


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_the_pods_arguments_and_probes_work(start):
    deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yml").read_bytes())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    command, *arguments = container["args"]
    assert command == "serve"
    service = start(Service, *arguments).ready()

    def probes():
        kinds = ("startupProbe", "livenessProbe", "readinessProbe")
        return [service.http.get(container[kind]["httpGet"]["path"]).status_code for kind in kinds]

    assert probes() == [200, 200, 200]
    service.process.terminate()
    eventually(lambda: probes() == [200, 200, 503])
    assert service.predict("viewer-1", poses(0))["used"] == ["motion"]
