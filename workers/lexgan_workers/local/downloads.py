"""Locates Java, Maven, Redis and Kafka: on PATH, or else downloaded once into the user's cache directory."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console

from lexgan.errors import LexganError

# 4.3 and 4.4 drop the marker of a transaction that ends while a partition has no leader (KAFKA-20734).
KAFKA_VERSION = "4.1.2"
MIN_JAVA_VERSION = 25
OPENJDK_SPEC = f"openjdk {MIN_JAVA_VERSION}.*"
COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
KAFKA_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>lexgan</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""


class DownloadError(LexganError):
    """A program that is not on PATH could not be downloaded."""


def find_redis_executable() -> Path:
    """Return the path of `redis-server`, installing it if it is not on PATH."""
    if executable := shutil.which("redis-server"):
        return Path(executable)
    return install_from_conda_forge("Redis", "redis-server") / "bin" / "redis-server"


def find_java_executable() -> Path:
    """Return the path of `java`, installing OpenJDK if PATH has none of at least `MIN_JAVA_VERSION`."""
    if executable := shutil.which("java"):
        result = subprocess.run([executable, "-version"], capture_output=True, text=True, check=False)
        version_match = re.search(r'version "(\d+)', result.stderr)
        if version_match and int(version_match[1]) >= MIN_JAVA_VERSION:
            return Path(executable)
    return install_from_conda_forge("Java", OPENJDK_SPEC) / "bin" / "java"


def find_kafka_jars() -> Path:
    """Return the directory of the Kafka broker's jars, downloading them on first use."""
    return _ensure_downloaded(f"Kafka {KAFKA_VERSION}", _download_kafka_jars) / "jars"


def install_from_conda_forge(name: str, *specs: str) -> Path:
    """Return the prefix of the cached environment `name`, installing the package `specs` on first use."""

    async def install_packages(prefix: Path) -> None:
        import rattler

        package_cache_directory = prefix.parent / "downloads"
        package_records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=package_cache_directory),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(package_records, prefix, cache_dir=package_cache_directory, show_progress=False)

    return _ensure_downloaded(name, lambda prefix: asyncio.run(install_packages(prefix)))


def _download_kafka_jars(directory: Path) -> None:
    """Download the jars into `directory`/jars with Maven, which honours the user's mirror and proxy."""
    environment = dict(os.environ)
    maven_executable = shutil.which("mvn")
    if not maven_executable:
        bin_directory = install_from_conda_forge("Maven", "maven", OPENJDK_SPEC) / "bin"
        maven_executable = str(bin_directory / "mvn")
        environment["JAVA_HOME"] = str((bin_directory / "java").resolve().parents[1])
    (directory / "pom.xml").write_text(KAFKA_POM)
    local_repository = directory / "repository"
    properties = [
        f"-Dmaven.repo.local={local_repository}",
        "-DoutputDirectory=jars",
        "-DincludeScope=runtime",
    ]
    options = ["--batch-mode", "--quiet", "--strict-checksums"]
    command = [maven_executable, *options, COPY_DEPENDENCIES_GOAL, *properties]
    result = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode:
        logged_errors = " ".join(re.findall(r"ERROR\S* (.+)", result.stdout)[:2])
        stderr_tail = result.stderr[-300:]
        raise DownloadError(logged_errors or stderr_tail or f"Maven exited with status {result.returncode}")
    shutil.rmtree(local_repository)


def _ensure_downloaded(name: str, download: Callable[[Path], None]) -> Path:
    """Return the cache directory for `name`, first calling `download` on it unless it is complete.

    A marker file is written last, so an interrupted download is repeated.

    Raises:
        DownloadError: `download` failed, or the cache directory is not writable.
    """
    directory = user_cache_path("lexgan") / name.lower().replace(" ", "-")
    marker_path = directory / ".complete"
    try:
        with FileLock(f"{directory}.lock"):
            if not marker_path.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
                console.print(f"Fetching {name} into {directory}", style="dim")
                with console.status(f"Downloading {name}"):
                    download(directory)
                marker_path.touch()
    # py-rattler's exceptions have no common base class.
    except Exception as error:
        single_line_message = " ".join(str(error).split())
        raise DownloadError(f"can't fetch {name}: {single_line_message}") from None
    return directory
