FROM python:3.11-slim-trixie AS base
RUN useradd --uid 10001 --no-create-home foreview && install -d -o foreview -g foreview /data
# Compiled code is kept in the cache folder, which must be writable when the root is not.
ENV FOREVIEW_HOST=0.0.0.0 FOREVIEW_DATA=/data XDG_CACHE_HOME=/tmp
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s CMD no_proxy='*' python -c \
    "from urllib.request import urlopen; urlopen('http://127.0.0.1:${FOREVIEW_PORT:-8000}/readyz')"
ENTRYPOINT ["foreview"]
CMD ["serve"]

FROM base AS gpu
# CUDA and cuDNN come as wheels, and the driver from the host, so no CUDA base image is needed.
RUN --mount=target=/src pip install --no-cache-dir --constraint /src/constraints.txt "/src[gpu]"
ENV FOREVIEW_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
# Most of onnxruntime's x86-64 wheel is a CUDA provider, which is loaded only for a GPU.
RUN --mount=target=/src pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && find /usr/local/lib -name libonnxruntime_providers_cuda.so -delete
ENV FOREVIEW_DEVICE=cpu
USER 10001
