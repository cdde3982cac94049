#!/bin/sh
# Writes all of a release to DIST, with one VERSION, and publishes nothing. DOWNLOAD_URL is the folder that the archives
# will be served from, which only the krew manifest names.
set -eu
. "$(dirname "$0")/common.sh"
DOWNLOAD_URL=${DOWNLOAD_URL:-https://downloads.example.com/bundleguard/$VERSION}
export VERSION IMAGE DIST DOWNLOAD_URL="${DOWNLOAD_URL%/}"

# The chart goes first, since it fails soonest. Both scripts print the files that they wrote.
"$root/hack/package.sh" >"$work/written"
(cd "$root" && "${GORELEASER:-goreleaser}" release --snapshot --clean --timeout 2h)
"$root/hack/image.sh" >>"$work/written"

built=$root/bin/goreleaser
cp "$built"/bundleguard_"$VERSION"_* "$DIST"
cp "$built/krew/bundleguard.yaml" "$DIST/bundleguard-krew.yaml"
rm -rf "$built"

# Try this machine's archive as its user will, away from the checkout.
tar -C "$work" -xzf "$DIST/bundleguard_${VERSION}_$(go env GOHOSTOS)_$(go env GOHOSTARCH).tar.gz"
said=$(cd "$work" && ./bundleguard --version)
if [ "$said" != "bundleguard $VERSION" ]; then
	echo "the archive's binary calls itself '$said', and not $VERSION" >&2
	exit 1
fi

cd "$DIST"
set -- bundleguard_"$VERSION"_* bundleguard-krew.yaml
while read -r file; do set -- "$@" "${file#"$DIST"/}"; done <"$work/written"
if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi >checksums.txt
cat checksums.txt
