#!/bin/sh
# Writes a Helm repository to DIST/charts, and DIST/bundleguard-helmchart.yaml, an RKE2 or k3s addon with the chart
# inside. IMAGE becomes the chart's default image. Archives of other versions in DIST/charts stay in the index.
set -eu
. "$(dirname "$0")/common.sh"
HELM=${HELM:-helm}

cp -R "$root/charts/bundleguard" "$work/chart"
for file in values.yaml questions.yaml; do
	sed "s|: localhost/bundleguard|: $IMAGE|" "$root/charts/bundleguard/$file" >"$work/chart/$file"
done
"$HELM" lint --quiet --strict "$work/chart"
"$HELM" package "$work/chart" --version "$VERSION" --app-version "$VERSION" --destination "$DIST/charts" >/dev/null
# With no --url the index's links are relative, so the folder can be served from anywhere.
"$HELM" repo index "$DIST/charts"

chart=$DIST/charts/bundleguard-$VERSION.tgz
{
	sed -e '/^ *#/d' -e '/^  repo:/d' -e '/^  chart:/d' -e '/^  version:/d' \
		-e "s|registry.example.com/bundleguard|$IMAGE|" "$root/deploy/helmchart.yaml"
	echo "  chartContent: $(base64 <"$chart" | tr -d '\n')"
} >"$DIST/bundleguard-helmchart.yaml"
printf '%s\n' "$chart" "$DIST/charts/index.yaml" "$DIST/bundleguard-helmchart.yaml"
