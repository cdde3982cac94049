apiVersion: v2
name: bundleguard
description: An admission webhook that keeps Rancher Fleet's Bundle rewrites from filling etcd
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">= 1.27.0-0"
keywords: [fleet, rancher, etcd, admission-webhook]
annotations:
  catalog.cattle.io/display-name: Bundleguard
  catalog.cattle.io/scope: management
  catalog.cattle.io/type: cluster-tool
  catalog.cattle.io/namespace: bundleguard-system
  catalog.cattle.io/release-name: bundleguard
  catalog.cattle.io/os: linux
  catalog.cattle.io/permits-os: linux,windows
  catalog.cattle.io/kube-version: ">= 1.27.0-0"
  catalog.cattle.io/rancher-version: ">= 2.9.0-0"
