# A throw-away store that runs at the restricted Pod Security level.
FROM python:3.12-slim
RUN apt-get update -qq \
    && apt-get install -qq --yes --no-install-recommends postgresql >/dev/null \
    && ln -s /usr/lib/postgresql/*/bin /opt/postgres \
    && useradd --uid 10001 store
USER 10001
CMD echo "$PASSWORD" >/tmp/password \
    && /opt/postgres/initdb -A scram-sha-256 -U store --pwfile /tmp/password /tmp/data \
    && echo "host all all all scram-sha-256" >>/tmp/data/pg_hba.conf \
    && exec /opt/postgres/postgres -D /tmp/data -h '*' -k /tmp
