import os

import pytest

from lexgan_workers.local.downloads import DownloadError, find_kafka_jars


@pytest.fixture
def install_maven_stub(tmp_path, monkeypatch):
    """Empty the download cache, and return a function that puts a shell script on PATH as `mvn`."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path / "cache"))

    def install_script(script):
        (tmp_path / "mvn").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "mvn").chmod(0o755)

    return install_script


def test_an_interrupted_download_is_repeated_and_a_complete_one_is_cached(install_maven_stub):
    install_maven_stub("mkdir jars; touch jars/partial.jar; kill -KILL $$")
    with pytest.raises(DownloadError, match="can't fetch Kafka"):
        find_kafka_jars()

    install_maven_stub("mkdir jars repository; touch jars/complete.jar")
    find_kafka_jars()
    install_maven_stub("exit 1")

    assert [jar_path.name for jar_path in find_kafka_jars().iterdir()] == ["complete.jar"]
