# For installing through Fleet, with deploy/gitrepo.yaml. It is here because Fleet packs nothing from outside a
# fleet.yaml's own folder. Helm ignores it.
defaultNamespace: bundleguard-system
helm:
  releaseName: bundleguard
  values:
    # In observe mode the guard changes nothing. Write enforce once you have seen what it would do.
    mode: observe
    image:
      repository: registry.example.com/bundleguard

# Fleet before v0.15.6 can take the caBundle, which the guard fills in, for drift. There is a pointer for each
# hook that any values can render. Fleet skips a pointer to a hook that is not there, whereas one remove operation
# that fails cancels all the others.
diff:
  comparePatches:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      name: bundleguard
      jsonPointers:
        - /webhooks/0/clientConfig/caBundle
        - /webhooks/1/clientConfig/caBundle
        - /webhooks/2/clientConfig/caBundle
        - /webhooks/3/clientConfig/caBundle
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      name: bundleguard
      jsonPointers:
        - /webhooks/0/clientConfig/caBundle
        - /webhooks/1/clientConfig/caBundle
        - /webhooks/2/clientConfig/caBundle
        - /webhooks/3/clientConfig/caBundle
        - /webhooks/4/clientConfig/caBundle
        - /webhooks/5/clientConfig/caBundle
