# From the repository's root: docker build -f tools/packaging/Dockerfile -t corewood .

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --workspace --locked \
    && install -D --strip --target-directory /programs \
        target/release/corewood target/release/cwctl target/release/corewood-perf

FROM debian:bookworm-slim
RUN groupadd --gid 10001 corewood \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/lib/corewood \
        --shell /usr/sbin/nologin corewood \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/corewood
COPY --from=build /programs/ /usr/local/bin/

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/corewood
VOLUME /var/lib/corewood

# Variables, since a CMD would be dropped by the first flag given to `docker run`. Only whoever runs
# it can choose --advertise, and between --auth and --allow-anonymous.
ENV COREWOOD_DATA_DIR=/var/lib/corewood
ENV COREWOOD_LISTEN=0.0.0.0:9092
EXPOSE 9092
ENTRYPOINT ["corewood"]
