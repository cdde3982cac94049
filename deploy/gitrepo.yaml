# Has Fleet install the guard on Rancher's local cluster. Name your copy of this repository, with your image in
# charts/bundleguard/fleet.yaml, and kubectl apply this.
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: bundleguard
  namespace: fleet-local
spec:
  repo: https://git.example.com/platform/bundleguard.git
  branch: main
  paths: [charts/bundleguard]
  targets:
    - clusterName: local
