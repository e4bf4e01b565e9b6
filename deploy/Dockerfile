# From the repository's root: docker build -f deploy/Dockerfile -t ebbcache .
# With --target drop-in it builds the image that takes the place of Redis's or Valkey's.
# docs/deploying.md says how to run them.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package ebbcache \
    && deploy/gather-image.sh target/release/ebbcache /image

FROM debian:bookworm-slim AS drop-in
# The official images' user, under both names. Debian's /etc/redis would hide a config that is
# mounted there from other users. sh is bash, since scripts for Alpine use [[, which dash lacks.
# Any user that a Compose file or chart names can write to /data.
RUN for name in redis valkey; do \
        groupadd --system --non-unique --gid 999 $name \
        && useradd --system --non-unique --uid 999 --gid 999 --home-dir /data $name || exit; \
    done \
    && install --directory --mode 1777 --owner redis --group redis /data \
    && apt-get update \
    && apt-get install --yes --no-install-recommends redis-sentinel \
    && rm -r /var/lib/apt/lists/* /etc/redis \
    && ln --symbolic --force bash /bin/sh
COPY --from=build /image/drop-in/ /
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENV EBBCACHE_DEFAULTS_FILE=/usr/local/share/ebbcache/defaults.conf
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["redis-server"]

FROM scratch
COPY --from=build /image/system/ /
COPY --from=build --chown=65534:65534 /image/writable/ /
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
WORKDIR /data
VOLUME /data
EXPOSE 6379 9379
ENV PATH=/usr/local/bin EBBCACHE_DEFAULTS_FILE=/usr/local/share/ebbcache/defaults.conf
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD ["ebbcache", "/etc/ebbcache.conf", "--check-health"]
ENTRYPOINT ["ebbcache", "/etc/ebbcache.conf"]
