FROM python:3.14-slim-trixie AS base
# Compile the Numba kernels for a generic CPU, so that the build's cache is valid on any host.
ENV NUMBA_CPU_NAME=generic

FROM base AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/pupilserve
RUN /opt/pupilserve/bin/pip install --no-cache-dir -c requirements/constraints.txt .
RUN NUMBA_CACHE_DIR=/opt/pupilserve/kernels /opt/pupilserve/bin/python -c \
    "from pupilserve.tracking.warm_up import compile_kernels; compile_kernels()"

FROM base
COPY --from=build /opt/pupilserve /opt/pupilserve
USER 10001:10001
# On a non-loopback address, the gateway requires an API key or PUPILSERVE_NO_AUTH=true.
ENV PUPILSERVE_HOST=0.0.0.0
# Numba ignores a read-only cache directory. /dev/shm is writable even in a read-only container.
ENV NUMBA_CACHE_DIR=/dev/shm/kernels
EXPOSE 8080 50051
ENTRYPOINT ["sh", "-c", \
    "cp -RT /opt/pupilserve/kernels $NUMBA_CACHE_DIR; exec /opt/pupilserve/bin/pupilserve \"$@\"", "sh"]
CMD ["serve"]
