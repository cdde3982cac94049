# docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=0.3.0 -t REGISTRY/bundleguard:0.3.0 --push .
# hack/image.sh makes the same image with no Docker engine.

# Go cross-compiles, so this stage runs on the builder's own architecture and needs no emulation.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/bundleguard/bundleguard/internal/version.stamped=$VERSION" \
    -o /bundleguard ./cmd/bundleguard

# The guard talks only to the API server, whose CA comes with its ServiceAccount, so it needs no other file.
FROM scratch
COPY --from=build /bundleguard /bundleguard
USER 65532:65532
ENTRYPOINT ["/bundleguard"]
CMD ["serve"]
