# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t tercet .
#
# With `--build-arg BINARY=prebuilt` it takes target/release/tercet instead of compiling. That must
# be for Linux, and need no later glibc than BASE_IMAGE has.

ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
ARG BINARY=compiled

FROM scratch AS prebuilt
COPY --chmod=755 target/release/tercet /tercet

FROM ${BUILD_IMAGE} AS compiled
RUN apt-get update && apt-get install --yes --no-install-recommends g++ libclang-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package tercet && cp target/release/tercet /tercet

FROM ${BINARY} AS binary

# Takes from the base only the libraries that the binary loads, and the public authorities, which
# object stores and OAuth issuers need.
FROM ${BASE_IMAGE} AS files
ARG AUTHORITIES=/etc/ssl/certs/ca-certificates.crt
RUN [ -f $AUTHORITIES ] || \
    { apt-get update && apt-get install --yes --no-install-recommends ca-certificates; }
COPY --from=binary /tercet /image/usr/local/bin/tercet
WORKDIR /image
RUN usr/local/bin/tercet --version && \
    cp --parents --dereference $AUTHORITIES $(ldd usr/local/bin/tercet | grep -o '/[^ ]*') . && \
    echo 'tercet:x:65532:65532::/var/lib/tercet:/sbin/nologin' > etc/passwd && \
    echo 'tercet:x:65532:' > etc/group && \
    mkdir -p etc/tercet var/lib/tercet && chown 65532:65532 etc/tercet var/lib/tercet && \
    mkdir -m 1777 tmp

FROM scratch
LABEL org.opencontainers.image.title=Tercet \
      org.opencontainers.image.description="Event hubs, queues and topics, replicated over three zones"
COPY --from=files /image/ /
ENV PATH=/usr/local/bin TERCET_CONFIG=/etc/tercet/tercet.toml
USER 65532:65532
EXPOSE 5671 7672 8672 10100 11000 9093
ENTRYPOINT ["tercet"]
CMD ["serve"]
