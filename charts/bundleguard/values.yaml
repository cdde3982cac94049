# The keys from mode to etcd are the guard's config, which docs/configuration.md explains. Running pods take up
# a change to them without a restart, once the kubelet has refreshed the ConfigMap: within about 100 seconds.

# observe only records, warn also tells the writer, enforce acts. Start with observe to see what would happen.
# Unset means enforce. It is unset here because Rancher's form starts from this file wherever it has a value.
# mode: enforce
noop:
  # A write that changes nothing is absorbed, so that its writer sees success, or rejected.
  action: absorb
  # With absorb, a commit stores only the Bundles that it changed. Their label fleet.cattle.io/commit then names the commit
  # that last changed them, and not the newest: see docs/commits.md.
  commits: pass
size:
  # Larger objects are refused. The default leaves room for status below etcd's 1.5 MiB.
  limit: 1440Ki
  warn: 768Ki
  # What etcd takes in one request. Change it only if you have raised etcd's --max-request-bytes.
  etcdLimit: 1536Ki
  # Objects that may be larger for a while, such as
  # {namespace: fleet-default, name: monitoring, limit: 1500Ki, until: 2030-01-31, reason: being split}.
  exceptions: []
# Per object. Raise these if Rancher's UI lags too far behind a rollout; lower them to save more.
budget:
  samples: 3
  sampleEvery: 1m
  # A write beyond the budget is deferred, so that Fleet sees success and is woken later, or rejected with 429.
  action: defer
  bytes: 16Ki
  bytesPerSecond: 512
  # The longest that a stored status may lag. It outranks both budgets.
  maxDelay: 2m
  # How often a summary may return to a recent state before that is budgeted too. With 0 it never is.
  flaps: 1
  maxRefusals: 14
# For all objects together. The default comes to 166 MiB between two compactions.
totalBudget:
  bytes: 16Mi
  bytesPerSecond: 256Ki
# More status paths whose changes mean nothing, such as status.resources[].createdAt.
noise:
  bundle: []
  bundleDeployment: []
# Writes that are only counted. Names may hold *; selectors are written as for kubectl -l.
exempt:
  users: []
  groups: []
  namespaces: []
  selectors: []
# mode, noop, size and budget by namespace, such as fleet-local: {mode: warn}.
namespaces: {}
# Other controllers' kinds to guard. `bundleguard top --sample 60s -o rules` writes the entries: see docs/other-controllers.md.
kinds: []
etcd:
  # etcd's quota-backend-bytes, such as 8Gi, or none, for status, the history and the alerts. Empty means none on k3s
  # without its embedded etcd, and etcd's default of 2Gi elsewhere.
  quota: ""

image:
  # No image is published. The default is the name in the archive from `make image`, and works only on nodes that
  # have loaded it. Otherwise push the image to your registry and name it here.
  repository: localhost/bundleguard
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One is enough: the hooks fail open, and an upgrade starts the new pod first. Replicas share the budgets.
# With more, the chart adds a disruption budget and spreads them over nodes.
replicas: 1

resources:
  requests:
    cpu: 100m
    # Above the guard's peak with 100,000 objects. A pod above its request is the first to be evicted.
    memory: 384Mi
  limits:
    # GOMEMLIMIT is 9/16 of this. Raise it for more than 100,000 Bundles and BundleDeployments.
    memory: 512Mi

webhook:
  # Send only the Bundles of these namespaces, and their BundleDeployments wherever those are. Empty means all.
  # Contents are sent regardless: a Content has no namespace, and Bundles of several workspaces can share one. Only its count
  # of users is absorbed. To leave Contents alone too, set mode: observe, and mode: enforce under namespaces.
  namespaces: []
  # A label selector for namespaces. A BundleDeployment is in its cluster's namespace, not in its Bundle's.
  namespaceSelector: {}
  # The longest that a hung guard can delay a write, per hook.
  timeoutSeconds: 3
  # Let the API server skip the hooks for identical writes, which hides those from the metrics. Needs Kubernetes 1.28.
  skipIdentical: false
  # More of Fleet's resources to count and never touch, such as [clusters].
  watch: []

certificates:
  # self: the guard keeps its own CA. cert-manager: a Certificate. secret: your own Secret.
  source: self
  # How long a new CA is trusted beside the old one before the guard serves from it. Not used with cert-manager.
  overlap: 1m
  # For source: secret. It holds tls.crt, tls.key and ca.crt, for bundleguard.<namespace>.svc.
  secretName: ""
  # For source: cert-manager, such as {kind: ClusterIssuer, name: internal-ca}. Empty makes a CA for the guard alone.
  issuerRef: {}

# Admit only the API server's client certificate. The API server must be set up to show one first, or every call fails
# open: see docs/certificates.md.
clientAuth:
  # A ConfigMap whose ca.crt signed that certificate.
  caConfigMap: ""
  # Common names to admit. Empty admits any certificate from that CA.
  names: []

audit:
  # Keep the audit in a file on a volume, in place of the pod's log. The file has one writer, so this needs
  # replicas: 1, and an upgrade leaves writes unguarded for the seconds between the old pod and the new.
  persistence:
    enabled: false
    size: 1Gi
    # Empty takes the cluster's default.
    storageClass: ""
    existingClaim: ""

# Change these when a firewall lets the API server reach only some ports (private GKE allows 10250), or when they are
# taken on a host's network.
ports:
  webhook: 9443
  metrics: 8080
  admin: 8081
# For API servers that cannot reach pod addresses, as on EKS with Calico. Restricted Pod Security forbids it.
hostNetwork: false

networkPolicy:
  enabled: true
  # Peers that may call the hooks, and that may read the metrics. Empty means any, since API servers have no pod to select.
  webhookFrom: []
  metricsFrom: []
  # The guard may connect to DNS and to these ports, one of which must be the API server's.
  apiServerPorts: [443, 6443, 8443]

# Off by default, since a cluster may have neither the Prometheus operator nor cattle-dashboards.
monitoring:
  # Extra labels for the ServiceMonitor and the PrometheusRule, if your Prometheus selects by label.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
    # The older name of etcd.quota, which wins if both are set.
    etcdQuota: 2Gi
    # The absolute URL at which your people can open docs/runbook.md. With one, each alert links to its section.
    runbookURL: docs/runbook.md
  dashboard:
    enabled: false
    namespace: cattle-dashboards

# RBAC subjects, such as {kind: Group, name: sre}. Readers may run the diagnosis commands; pausers, pause and resume.
access:
  readers: []
  pausers: []

# Such as system-cluster-critical, so that the guard is not the first to go when a storm strains its node.
priorityClassName: ""
# Added to the selector for Linux nodes, and to the toleration of Rancher's taint on them.
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

global:
  cattle:
    # Set by Rancher. It prefixes an image.repository that names no registry of its own.
    systemDefaultRegistry: ""
