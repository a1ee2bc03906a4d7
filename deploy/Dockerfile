# This image has not been built or run. From the repository's root:
#   docker build --file deploy/Dockerfile --tag sparse-zoo .
FROM python:3.11-bookworm AS build
COPY pyproject.toml setup.py MANIFEST.in README.md LICENSE /source/
COPY zoo /source/zoo
RUN python -m venv /opt/zoo && /opt/zoo/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/zoo /opt/zoo
ENV PATH=/opt/zoo/bin:$PATH
RUN useradd --uid 1000 --create-home zoo
USER 1000
ENTRYPOINT ["zoo"]
