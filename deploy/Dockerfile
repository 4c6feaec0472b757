# Build from the root of the repository: docker build -f deploy/Dockerfile -t capstan:0.1.0 .

# Debian 12 brings SQLite 3.40, the version that the log is tested on.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY controller controller
COPY store store
COPY migrations migrations
RUN pip wheel --no-deps --wheel-dir dist .
RUN python -m venv --without-pip /opt/capstan
# pip compiles the byte code now; at run time the file system is read-only.
RUN pip --python /opt/capstan/bin/python install --constraint constraints.txt "$(ls dist/*.whl)[postgres,grpc]"
# A base image whose SQLite cannot hold a log fails here, and not in a cluster.
RUN /opt/capstan/bin/capstan demo one-pod --store=smoke.db \
    && /opt/capstan/bin/capstan verify --store=smoke.db

FROM ${PYTHON_IMAGE}
LABEL org.opencontainers.image.title="Capstan" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/capstan /opt/capstan
ENV PATH=/opt/capstan/bin:/usr/local/bin:/usr/bin:/bin
ENV CAPSTAN_STORE=/var/lib/capstan/capstan.db
ENV PYTHONUNBUFFERED=1
# Python cannot name a home for a user who has neither HOME nor a passwd entry.
ENV HOME=/nonexistent
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["capstan"]
CMD ["--help"]
