FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Given to the last crate only, the flag links glibc statically without naming a target or touching proc macros.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo rustc --release --locked --bin weir -- -C target-feature=+crt-static \
    && install -D target/release/weir /rootfs/usr/local/bin/weir \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /rootfs/etc/ssl/certs/ca-certificates.crt

FROM scratch
LABEL org.opencontainers.image.title=weir org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /rootfs/ /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/weir"]
