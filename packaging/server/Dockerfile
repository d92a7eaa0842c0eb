# From the top of the repository: docker build -f packaging/server/Dockerfile -t policyseal .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p policyseal

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin server
RUN install -d -m 700 -o 10001 -g 10001 /data
# For a PostgreSQL server's certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/policyseal /usr/bin/
USER 10001:10001
VOLUME /data
EXPOSE 8443
ENTRYPOINT ["policyseal"]
CMD ["serve", "--data", "/data", "--listen", "0.0.0.0:8443"]
