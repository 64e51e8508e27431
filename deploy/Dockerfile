# From the root of the checkout: docker build -f deploy/Dockerfile -t fleetwright .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# What `agents add` names as the chart to install.
ARG FLEETWRIGHT_AGENT_CHART
RUN cargo install --locked --path . --root /out

FROM buildpack-deps:bookworm AS tools
ARG TARGETARCH
ARG HELM=v4.2.0
ARG KUBELOGIN=v0.2.10
WORKDIR /out
RUN file=helm-$HELM-linux-$TARGETARCH.tar.gz \
    && curl -fsSL --remote-name-all "https://get.helm.sh/$file" "https://get.helm.sh/$file.sha256sum" \
    && sha256sum -c "$file.sha256sum" \
    && tar -xzf "$file" --strip-components=1 "linux-$TARGETARCH/helm"
RUN file=kubelogin-linux-$TARGETARCH.zip \
    && url=https://github.com/Azure/kubelogin/releases/download/$KUBELOGIN/$file \
    && curl -fsSL --remote-name-all "$url" "$url.sha256" \
    && echo "$(cut -d ' ' -f 1 "$file.sha256")  $file" | sha256sum -c \
    && unzip -j "$file" "bin/linux_$TARGETARCH/kubelogin" && chmod 755 kubelogin

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tools /out/helm /out/kubelogin /usr/local/bin/
COPY --from=build /out/bin/fleetwright /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["fleetwright"]
