"""The application builder that a Serve config file names in `import_path`."""

from pydantic import BaseModel, ConfigDict, PositiveInt
from ray import serve

from lexgan_workers.api.auth import require_token
from lexgan_workers.serving.deployments import build_application
from lexgan_workers.settings import load_settings


class BuildArguments(BaseModel):
    """The `args` of the application in a Serve config file."""

    model_config = ConfigDict(extra="forbid")

    replicas: PositiveInt = 1
    max_replicas: PositiveInt | None = None


def build(arguments: BuildArguments) -> serve.Application:
    """Return the application, whose replicas each load the settings of their own node.

    Ray therefore stores no secret, and a new replica uses a rotated one. This function connects to no
    service, because Serve retries a failed build only briefly. `lexgan prepare` runs those checks.
    """
    settings = load_settings()
    require_token(settings)
    return build_application(
        settings, arguments.replicas, arguments.max_replicas, listen_address=None, bind_settings=False
    )
