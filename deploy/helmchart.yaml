# An addon for RKE2 or k3s. Fill in your chart repository and your image, and copy this to a server's
# /var/lib/rancher/rke2/server/manifests/ or /var/lib/rancher/k3s/server/manifests/.
# `make package` writes a version with the chart inside, which needs no repository.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: bundleguard
  namespace: kube-system
spec:
  repo: https://charts.example.com/bundleguard
  chart: bundleguard
  version: 0.3.0
  targetNamespace: bundleguard-system
  createNamespace: true
  # The default answers a failed upgrade by uninstalling first.
  failurePolicy: abort
  # In observe mode the guard changes nothing. Write enforce once you have seen what it would do.
  valuesContent: |
    mode: observe
    image:
      repository: registry.example.com/bundleguard
