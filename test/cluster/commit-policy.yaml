# What noop.commits: absorb does for a commit, with no webhook. It needs Kubernetes 1.34 or later. Unlike the guard it
# also keeps the label of a failing Bundle, which so loses the retry that a commit gives it.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: keep-commit-label
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [fleet.cattle.io]
        apiVersions: ["*"]
        resources: [bundles]
        operations: [UPDATE]
  matchConditions:
    - name: from-a-gitrepos-job
      expression: request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':git-')
    - name: same-other-labels
      expression: >-
        object.metadata.labels.transformMap(key, value, key != 'fleet.cattle.io/commit', value) ==
        oldObject.metadata.labels.transformMap(key, value, key != 'fleet.cattle.io/commit', value)
    - name: same-spec
      expression: object.spec == oldObject.spec
  variables:
    - name: label
      expression: "'fleet.cattle.io/commit'"
  mutations:
    # managedFields are sorted by time, so a new time alone can reorder them, and have the Bundle stored.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{
            op: 'add',
            path: '/metadata/labels/' + jsonpatch.escapeKey(variables.label),
            value: oldObject.metadata.labels[variables.label]
          }, JSONPatch{
            op: 'add',
            path: '/metadata/managedFields',
            value: oldObject.metadata.managedFields
          }]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: keep-commit-label
spec:
  policyName: keep-commit-label
