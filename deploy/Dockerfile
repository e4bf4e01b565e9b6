# From the repository's root:
#   docker build -f deploy/Dockerfile -t ebbcache .
#   docker run -p 127.0.0.1:6379:6379 -p 127.0.0.1:9379:9379 ebbcache --requirepass PASSWORD
# The server listens on every interface, so protected mode refuses clients from outside the
# container until it has a password, or is given --protected-mode no.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package ebbcache && strip target/release/ebbcache

FROM debian:bookworm-slim
COPY --from=build /src/target/release/ebbcache /usr/local/bin/ebbcache
COPY deploy/container.conf /etc/ebbcache.conf
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 6379 9379
ENTRYPOINT ["ebbcache", "/etc/ebbcache.conf"]
