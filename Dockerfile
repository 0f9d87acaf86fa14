FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package marline --bin marline \
    && cp target/release/marline /marline \
    && mkdir /providers

# The C library and the CA certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /marline /usr/local/bin/marline
COPY --from=build --chown=65532:65532 /providers /var/lib/marline/providers
ENV MARLINE_PLUGIN_DIR=/var/lib/marline/providers
# Marline writes to these two alone, so the root can be read-only.
VOLUME ["/var/lib/marline/providers", "/tmp"]
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/marline"]
CMD ["run", "--http-address=0.0.0.0:8080"]
