{{- /*
RBAC cannot limit a patch to one field, so this policy does: the guard's account may change nothing in its webhook
configurations but the caBundles. It judges no other user, so Helm, Fleet and cert-manager never meet it.

A cluster lists its kinds. `helm template` lists none unless it is told to, and then the version decides.
*/}}
{{- $api := "admissionregistration.k8s.io/v1" }}
{{- $served := .Capabilities.APIVersions.Has (print $api "/ValidatingAdmissionPolicy") }}
{{- $listsKinds := .Capabilities.APIVersions.Has (print $api "/ValidatingWebhookConfiguration") }}
{{- if or $served (and (not $listsKinds) (semverCompare ">= 1.30.0-0" .Capabilities.KubeVersion.Version)) }}

{{- /*
A CEL expression: the objects new and old are equal but for the keys in except. It names no other key, so it also covers
the fields that Kubernetes adds later.
*/}}
{{- $equalExcept := "%[1]s.all(k, k in %[3]s || (k in %[2]s && %[1]s[k] == %[2]s[k]))" }}
{{- $equalExcept = print $equalExcept " && %[2]s.all(k, k in %[3]s || k in %[1]s)" }}
---
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicy
metadata:
  name: bundleguard
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- /* This is replaced whole, so a default that the API server filled in would show as drift. */}}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [bundleguard]
        scope: "*"
  matchConditions:
    - name: only-the-guard
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:bundleguard"
  variables:
    - name: hooks
      expression: "has(object.webhooks) ? dyn(object.webhooks) : dyn([])"
    - name: oldHooks
      expression: "has(oldObject.webhooks) ? dyn(oldObject.webhooks) : dyn([])"
  validations:
    - message: bundleguard may change only caBundle, and not add, remove or reorder hooks
      expression: variables.hooks.map(hook, hook.name) == variables.oldHooks.map(hook, hook.name)
    - message: bundleguard may change only caBundle, and no other field of a hook
      expression: >-
        variables.hooks.all(hook, variables.oldHooks.all(old, hook.name != old.name || (
        {{ printf $equalExcept "hook" "old" "['clientConfig']" }} &&
        {{ printf $equalExcept "hook.clientConfig" "old.clientConfig" "['caBundle']" }})))
    # An owner would have the configuration deleted, and a finalizer would keep it after an uninstall.
    - message: bundleguard may change only caBundle, and no metadata
      expression: >-
        {{ printf $equalExcept "dyn(object.metadata)" "dyn(oldObject.metadata)" "['generation', 'managedFields']" }}
---
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bundleguard
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
spec:
  policyName: bundleguard
  validationActions: [Deny]
{{- end }}
