# The image for cluster/rayjob.yaml. This file has never been built.
# From the repository's root: docker build -f cluster/Dockerfile -t endo-tuner:0.4.0 .
FROM python:3.12-slim

# torch.compile needs a C compiler, and KubeRay's probes use wget. torch's wheel brings its own CUDA libraries,
# which need driver 580 or later. For an older driver or a V100, see "Which torch" in docs/clusters.md.
RUN apt-get update && apt-get install -y --no-install-recommends g++ wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY search_spaces /src/search_spaces
COPY tuner /src/tuner
# KubeRay submits jobs through Ray's dashboard, which is in ray[default].
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src 'ray[default]' && rm -rf /src

# GKE mounts the GPU's driver here, and leaves it to the image to look there. Other runtimes read the third line.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV PATH=$PATH:/usr/local/nvidia/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

RUN useradd --create-home --uid 1000 tuner
USER 1000
WORKDIR /home/tuner
ENV RAY_USAGE_STATS_ENABLED=0
