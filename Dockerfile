# The router and the built-in services. A project's image starts from this one.
FROM python:3.12-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source && cp /source/constraints.txt /wheel

FROM python:3.12-slim
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --root-user-action ignore --constraint /wheel/constraints.txt \
        "$(echo /wheel/*.whl)[kubernetes,mcp,otel,postgres]" \
    && useradd --uid 10001 --home-dir /tmp --no-create-home skillway
# Only /tmp is written to, so the root can be read-only.
ENV HOME=/tmp PYTHONUNBUFFERED=1 SKILLWAY_DATA=/tmp/skillway
WORKDIR /app
USER 10001:10001
ENTRYPOINT ["skillway"]
CMD ["router"]
