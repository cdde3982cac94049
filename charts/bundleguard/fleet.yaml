# For installing through Fleet, with deploy/gitrepo.yaml. It is here because Fleet packs nothing from outside a
# fleet.yaml's own folder. Helm ignores it.
defaultNamespace: bundleguard-system
helm:
  releaseName: bundleguard
  values:
    image:
      repository: registry.example.com/bundleguard

# Fleet before v0.15.6 can take the caBundle, which the guard fills in, for drift. A pointer, unlike a remove
# operation, may name a field that is not there.
diff:
  comparePatches:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      name: bundleguard
      jsonPointers:
        - /webhooks/0/clientConfig/caBundle
        - /webhooks/1/clientConfig/caBundle
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      name: bundleguard
      jsonPointers:
        - /webhooks/0/clientConfig/caBundle
        - /webhooks/1/clientConfig/caBundle
        - /webhooks/2/clientConfig/caBundle
