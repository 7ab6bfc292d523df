"""Validates the overlays on a real API server, and the other deployment files without containers."""

import gzip
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

from benchmarks.harness.services import REPOSITORY_ROOT, TIMEOUT_SECONDS, wait_until
from lexgan_workers.local.servers import ServerProcess
from lexgan_workers.serving.builder import BuildArguments
from lexgan_workers.serving.deployments import GPU_FRACTION_PER_REPLICA
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
K8S_DIRECTORY = REPOSITORY_ROOT / "k8s"
OVERLAY_NAMES = sorted(path.name for path in (K8S_DIRECTORY / "overlays").iterdir())
STRICT_APPLY_ARGUMENTS = (
    *("apply", "--server-side", "--force-conflicts"),
    *("--validate=strict", "--warnings-as-errors", "-f", "-"),
)
DRY_RUN_CREATE_ARGUMENTS = ("create", "--dry-run=server", "-f", "-")
CRON_JOB_USER = "system:serviceaccount:lexgan:start-retraining"
# The Prometheus Operator's CRD is not available to the tests, so a PodMonitor's fields are not validated.
SCHEMALESS_POD_MONITOR_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PodMonitor, plural: podmonitors}
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""


@pytest.fixture(scope="module")
def kuberay_crds(skip_unavailable):
    """Return the YAML text of each KubeRay CRD in the directory KUBERAY_CRDS."""
    crd_directory = os.environ.get("KUBERAY_CRDS")
    crd_paths = list(Path(crd_directory).glob("ray.io_*.yaml*")) if crd_directory else []
    if not crd_paths:
        skip_unavailable(
            "KubeRay's CRDs are not shipped with the project: set KUBERAY_CRDS to their directory"
        )
    return [
        gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()
        for path in crd_paths
    ]


@contextmanager
def run_api_server(tools_directory, directory):
    """Run etcd and kube-apiserver on loopback, and yield the API server's port."""
    etcd_port = find_free_port()
    client_url = f"http://{LOOPBACK_HOST}:{etcd_port}"
    peer_url = f"http://{LOOPBACK_HOST}:{find_free_port()}"
    etcd_command = [
        tools_directory / "etcd",
        f"--data-dir={directory}/etcd",
        f"--initial-cluster=default={peer_url}",
        f"--listen-client-urls={client_url}",
        f"--advertise-client-urls={client_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
    ]
    key_path = directory / "key"
    subprocess.run(["openssl", "genrsa", "-out", key_path], check=True, capture_output=True)
    tokens_path = directory / "tokens"
    tokens_path.write_text("token,admin,admin,system:masters\n")
    api_port = find_free_port()
    api_server_command = [
        tools_directory / "kube-apiserver",
        f"--etcd-servers={client_url}",
        f"--cert-dir={directory}",
        f"--secure-port={api_port}",
        f"--bind-address={LOOPBACK_HOST}",
        f"--advertise-address={LOOPBACK_HOST}",
        "--endpoint-reconciler-type=none",
        f"--service-account-key-file={key_path}",
        f"--service-account-signing-key-file={key_path}",
        "--service-account-issuer=test",
        f"--token-auth-file={tokens_path}",
        "--authorization-mode=RBAC",
    ]
    with (
        ServerProcess("etcd", etcd_command, etcd_port, directory),
        ServerProcess("apiserver", api_server_command, api_port, directory),
    ):
        yield api_port


def write_kubeconfig(path, api_port, impersonated_user=None):
    cluster = {"server": f"https://{LOOPBACK_HOST}:{api_port}", "insecure-skip-tls-verify": True}
    user = {"token": "token"}
    if impersonated_user:
        user["as"] = impersonated_user
    context = {"cluster": "test", "user": "test", "namespace": "lexgan"}
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": context}],
    }
    path.write_text(json.dumps(config))


@pytest.fixture(scope="module")
def run_kubectl(tools_directory, kuberay_crds, tmp_path_factory):
    """Yield a function that runs kubectl, or another `executable`, against an API server with the CRDs.

    Its `manifests` is YAML text or a list of resources, for standard input. Its `user` is "admin" or "cron".
    """
    directory = tmp_path_factory.mktemp("kubernetes")

    def run_command(*arguments, manifests=None, user="admin", executable="kubectl"):
        environment = {
            "KUBECONFIG": str(directory / user),
            "HOME": str(directory),
            "PATH": f"{tools_directory}:{os.defpath}",
        }
        return subprocess.run(
            [executable, *arguments],
            input=yaml.safe_dump_all(manifests) if isinstance(manifests, list) else manifests,
            env=environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )

    with run_api_server(tools_directory, directory) as api_port:
        write_kubeconfig(directory / "admin", api_port)
        write_kubeconfig(directory / "cron", api_port, impersonated_user=CRON_JOB_USER)
        wait_until(
            lambda: run_command("get", "--raw", "/readyz").returncode == 0, "the API server to be ready"
        )
        crd_manifests = "\n---\n".join([*kuberay_crds, SCHEMALESS_POD_MONITOR_CRD])
        assert_success(run_command("apply", "--server-side", "-f", "-", manifests=crd_manifests))
        wait_until(
            lambda: run_command("wait", "--for=condition=Established", "crd", "--all").returncode == 0,
            "the CRDs to be established",
        )
        yield run_command


def assert_success(result):
    assert result.returncode == 0, result.stderr


def parse_json_output(result):
    assert_success(result)
    return json.loads(result.stdout)


def get_resource(resources, kind):
    """Return the only resource of `kind`."""
    [resource] = [resource for resource in resources if resource["kind"] == kind]
    return resource


def find_pod_specs(node):
    """Yield every pod spec at any depth of the parsed YAML `node`."""
    if isinstance(node, dict) and "containers" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from find_pod_specs(child)


def build_pod(pod_spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "test"}, "spec": pod_spec}


@pytest.mark.parametrize("overlay_name", OVERLAY_NAMES)
def test_overlay_passes_strict_validation_and_restricted_pod_security(
    run_kubectl, build_overlay, overlay_name
):
    resources = build_overlay(overlay_name)
    assert_success(run_kubectl(*STRICT_APPLY_ARGUMENTS, manifests=resources))
    # No controller manager is running to create the default service account.
    run_kubectl("create", "serviceaccount", "default")

    # Admission does not inspect KubeRay's resources, so submit their pods as the operator would.
    pod_specs = list(find_pod_specs(resources))
    cluster_config = get_resource(resources, "RayService")["spec"]["rayClusterConfig"]
    head_spec = cluster_config["headGroupSpec"]["template"]["spec"]
    autoscaler_sidecar = {
        "name": "autoscaler",
        "image": "any",
        "securityContext": cluster_config["autoscalerOptions"]["securityContext"],
    }
    head_spec_with_sidecar = head_spec | {"containers": [*head_spec["containers"], autoscaler_sidecar]}
    assert len(pod_specs) >= 5
    for pod_spec in [*pod_specs, head_spec_with_sidecar]:
        assert_success(run_kubectl(*DRY_RUN_CREATE_ARGUMENTS, manifests=[build_pod(pod_spec)]))
    containers = [container for pod_spec in pod_specs for container in pod_spec["containers"]]
    assert all("memory" in container["resources"]["limits"] for container in containers)


def test_api_server_rejects_unknown_field_and_pod_that_may_run_as_root(run_kubectl, build_overlay):
    resources = build_overlay("trial")
    assert_success(run_kubectl(*STRICT_APPLY_ARGUMENTS, manifests=resources))
    ray_service = get_resource(resources, "RayService")
    invalid_ray_service = ray_service | {"spec": ray_service["spec"] | {"serveConfigV3": ""}}
    unrestricted_pod = build_pod(next(find_pod_specs(ray_service)) | {"securityContext": {}})

    assert "serveConfigV3" in run_kubectl(*STRICT_APPLY_ARGUMENTS, manifests=[invalid_ray_service]).stderr
    assert "restricted" in run_kubectl(*DRY_RUN_CREATE_ARGUMENTS, manifests=[unrestricted_pod]).stderr


def test_cron_job_starts_one_rayjob_at_a_time_with_minimal_permissions(run_kubectl, build_overlay):
    assert_success(run_kubectl(*STRICT_APPLY_ARGUMENTS, manifests=build_overlay("trial")))

    def get_ray_job(name):
        return parse_json_output(run_kubectl("get", "rayjob", name, "-o", "json"))

    def run_cron_script():
        """Run the CronJob's script as its service account, and return the resulting RayJob."""
        assert_success(
            run_kubectl(K8S_DIRECTORY / "base" / "start-retraining.sh", executable="sh", user="cron")
        )
        return get_ray_job("retrain")

    def set_ray_job_status(status):
        patch = json.dumps({"status": {"jobDeploymentStatus": status}})
        assert_success(
            run_kubectl("patch", "rayjob", "retrain", "--subresource=status", "--type=merge", "-p", patch)
        )

    ray_jobs = [run_cron_script(), run_cron_script()]
    for status in ("Running", "Failed", "Complete"):
        set_ray_job_status(status)
        ray_jobs.append(run_cron_script())

    assert ray_jobs[0]["spec"] == get_ray_job("retrain-template")["spec"] | {"suspend": False}
    # The script keeps a RayJob that is new or running, and replaces one that has failed or completed.
    uids = [ray_job["metadata"]["uid"] for ray_job in ray_jobs]
    assert [uids.index(uid) for uid in uids] == [0, 0, 0, 3, 4]
    for arguments in [("get", "secrets"), ("delete", "rayjob", "retrain-template"), ("get", "rayservices")]:
        assert "Forbidden" in run_kubectl(*arguments, user="cron").stderr


@pytest.mark.parametrize("overlay_name", OVERLAY_NAMES)
def test_embedded_serve_config_equals_serve_yaml_and_passes_ray_schema(build_overlay, overlay_name):
    resources = build_overlay(overlay_name)
    service_spec = get_resource(resources, "RayService")["spec"]
    job_spec = get_resource(resources, "RayJob")["spec"]

    assert service_spec["serveConfigV2"] == (DEPLOY_DIRECTORY / "serve.yaml").read_text()
    serve_config = ServeDeploySchema.model_validate(yaml.safe_load(service_spec["serveConfigV2"]))
    [application] = serve_config.applications
    BuildArguments(**application.args)
    assert service_spec["rayClusterConfig"]["rayVersion"] == version("ray")
    assert job_spec["rayClusterSpec"]["rayVersion"] == version("ray")


@pytest.mark.parametrize("overlay_name", OVERLAY_NAMES)
def test_overlay_settings_are_valid(build_overlay, overlay_name):
    # Kustomize appends a 10-character hash to the name of a generated ConfigMap.
    [variables] = [
        resource["data"]
        for resource in build_overlay(overlay_name)
        if re.fullmatch(r"lexgan-\w{10}", resource["metadata"]["name"])
    ]

    Settings(**{name.removeprefix("LEXGAN_").lower(): value for name, value in variables.items()})


@pytest.mark.parametrize("overlay_name", OVERLAY_NAMES)
def test_the_head_waits_for_nothing_and_workers_do_not_wait_for_the_cache(build_overlay, overlay_name):
    cluster_config = get_resource(build_overlay(overlay_name), "RayService")["spec"]["rayClusterConfig"]
    head_spec, worker_spec = find_pod_specs(cluster_config)
    [prepare] = worker_spec["initContainers"]
    [worker] = worker_spec["containers"]

    assert "initContainers" not in head_spec
    assert prepare["env"] == [{"name": "LEXGAN_REDIS_URL", "value": ""}]
    assert (prepare["envFrom"], prepare.get("volumeMounts")) == (
        worker["envFrom"],
        worker.get("volumeMounts"),
    )


def test_the_gpu_component_fits_eight_replicas_on_one_gpu(run_kubectl, tools_directory, tmp_path):
    shutil.copytree(K8S_DIRECTORY, tmp_path / "k8s")
    shutil.copytree(DEPLOY_DIRECTORY, tmp_path / "deploy")
    path = tmp_path / "k8s" / "overlays" / "production" / "kustomization.yaml"
    path.write_text(path.read_text().replace("[../../monitor]", "[../../monitor, ../../gpu]"))

    manifests = subprocess.check_output([tools_directory / "kustomize", "build", path.parent], text=True)

    assert_success(run_kubectl(*STRICT_APPLY_ARGUMENTS, manifests=manifests))
    resources = list(yaml.safe_load_all(manifests))
    [worker_group] = get_resource(resources, "RayService")["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    [worker] = worker_group["template"]["spec"]["containers"]
    gpu_count = int(worker["resources"]["limits"]["nvidia.com/gpu"])
    assert int(worker_group["rayStartParams"]["num-cpus"]) == gpu_count / GPU_FRACTION_PER_REPLICA == 8
    assert worker["image"].startswith("images.example.com/lexgan-training")
    assert "LEXGAN_DEVICE: gpu" in manifests
    assert get_resource(resources, "PodMonitor")["metadata"]["labels"] == {"release": "kube-prometheus-stack"}


def test_every_lexgan_variable_in_deployment_files_is_a_setting():
    paths = [*K8S_DIRECTORY.rglob("*.*"), *DEPLOY_DIRECTORY.rglob("*.*"), DEPLOY_DIRECTORY / "Dockerfile"]

    variable_names = {name for path in paths for name in re.findall(r"LEXGAN_(\w+)", path.read_text())}

    assert {"API_TOKEN"} < variable_names <= {name.upper() for name in Settings.model_fields}


def test_compose_file_is_valid_and_publishes_ports_only_on_loopback(tools_directory):
    compose_path = DEPLOY_DIRECTORY / "compose.yaml"

    def render_compose_config(environment):
        command = [tools_directory / "docker-compose", "-f", compose_path, "config", "--format", "json"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    config = parse_json_output(render_compose_config({"LEXGAN_API_TOKEN": "a", "LEXGAN_METRICS_TOKEN": "b"}))

    compose_services = config["services"].values()
    ports = [port for service in compose_services for port in service.get("ports", ())]
    volumes = [volume for service in compose_services for volume in service.get("volumes", ())]
    assert {port["host_ip"] for port in ports} == {LOOPBACK_HOST}
    assert all(Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind")
    # Both tokens are required variables.
    assert "choose" in render_compose_config({}).stderr
