# Sourced by the scripts beside it. VERSION defaults to the chart's, and DIST to dist/ in the checkout.
root=$(cd "$(dirname "$0")/.." && pwd)
VERSION=${VERSION:-$(sed -n 's/^appVersion: *//p' "$root/charts/bundleguard/Chart.yaml" | tr -d '\r"')}
VERSION=${VERSION#v}
IMAGE=${IMAGE:-localhost/bundleguard}

# The version is the chart's and the image's tag too, so it must suit both.
if ! printf '%s\n' "$VERSION" | grep -Eq '^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$'; then
	echo "VERSION is '$VERSION', and must look like 1.2.3 or 1.2.3-rc.1" >&2
	exit 2
fi
case ${IMAGE##*/} in *[:@]*)
	echo "IMAGE is '$IMAGE', and must have no tag: VERSION gives that" >&2
	exit 2
esac

mkdir -p "${DIST:=$root/dist}"
DIST=$(cd "$DIST" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
