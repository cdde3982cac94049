#!/bin/sh
# Writes DIST/bundleguard-VERSION-linux-ARCH.tar, holding IMAGE:VERSION, for each of ARCHES. It needs only Go.
# BUILD_FLAGS= (empty) leaves out -trimpath, and so reuses the build cache of the tests.
set -eu
. "$(dirname "$0")/common.sh"

# The tool runs here, whatever GOOS and GOARCH the caller has set.
GOOS='' GOARCH='' go -C "$root/hack/image" build -o "$work/image" .
for arch in ${ARCHES:-amd64 arm64}; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go -C "$root" build ${BUILD_FLAGS--trimpath} \
		-ldflags "-s -w -X github.com/bundleguard/bundleguard/internal/version.stamped=$VERSION" \
		-o "$work/bundleguard" ./cmd/bundleguard
	archive=$DIST/bundleguard-$VERSION-linux-$arch.tar
	"$work/image" -binary "$work/bundleguard" -tag "$IMAGE:$VERSION" -out "$archive"
	echo "$archive"
done
