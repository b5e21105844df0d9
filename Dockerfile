# The server and the libraries that it loads, and nothing else. See docs/deployment.md.
ARG BASE=debian:12-slim
ARG CHECKOUT=/src
# An image with the toolchain in $CHECKOUT/.toolchain may take the place of the first stage.
ARG TOOLCHAIN=toolchain

FROM ${BASE} AS toolchain
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
ARG CHECKOUT
WORKDIR ${CHECKOUT}
COPY dev toolchain-lock.txt ./
RUN ./dev setup

FROM ${TOOLCHAIN} AS build
ARG CHECKOUT
WORKDIR ${CHECKOUT}
COPY . .
RUN ./dev build shardplan-server && deploy/collect-runtime build/bin/shardplan-server /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 50051 50052 9464
HEALTHCHECK --interval=10s --timeout=6s CMD ["/usr/bin/shardplan-server", "--probe=127.0.0.1:50052"]
ENTRYPOINT ["/usr/bin/shardplan-server", "--listen=0.0.0.0:50051", \
    "--health_listen=0.0.0.0:50052", "--metrics_listen=0.0.0.0:9464"]
