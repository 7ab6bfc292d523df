# Build from the repository root:
#   docker build -f deploy/Dockerfile --target serving -t lexgan-serving .
#   docker build -f deploy/Dockerfile --target training -t lexgan-training .
FROM python:3.14-slim AS base
ENV PATH=/opt/lexgan/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    ORT_DISABLE_TELEMETRY=1 \
    RAY_USAGE_STATS_ENABLED=0
# Ray does not query cloud metadata services if ray_bootstrap_config.yaml exists in the home directory.
RUN useradd --uid 1000 --create-home lexgan \
    && echo '{}' > /home/lexgan/ray_bootstrap_config.yaml \
    && install --directory --owner lexgan /var/lib/lexgan \
    && echo 'PATH=/opt/lexgan/bin:$PATH' > /etc/profile.d/lexgan.sh
WORKDIR /home/lexgan
EXPOSE 8000

FROM base AS build-serving
COPY pyproject.toml constraints.txt README.md /source/
COPY core /source/core
COPY workers /source/workers
RUN python -m venv /opt/lexgan \
    && /opt/lexgan/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[aws]'

FROM build-serving AS build-training
RUN /opt/lexgan/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[train]'

FROM base AS training
# GKE mounts the NVIDIA driver here, and does not add it to the library path.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-training /opt/lexgan /opt/lexgan
USER 1000
CMD ["lexgan", "retrain"]

FROM base AS serving
COPY --from=build-serving /opt/lexgan /opt/lexgan
USER 1000
CMD ["lexgan", "serve", "--host", "0.0.0.0"]
