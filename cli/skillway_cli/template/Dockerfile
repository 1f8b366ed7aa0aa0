# Build the first image in a clone of Skillway: docker build -t skillway:0.1.0 .
ARG SKILLWAY_IMAGE=skillway:0.1.0
FROM ${SKILLWAY_IMAGE}

USER root
COPY requirements.txt /app/
RUN pip install --no-cache-dir --root-user-action ignore --requirement /app/requirements.txt

# `skillway k8s render` expects the project in /app.
COPY --chown=10001:10001 . /app
USER 10001:10001
