questions:
  - variable: image.repository
    label: Image repository
    description: >-
      No image is published. Name the one that you pushed, or keep the default if your nodes have loaded the archive
      or Rancher's private registry holds it as bundleguard.
    type: string
    default: localhost/bundleguard
    required: true
    group: Image
  - variable: image.tag
    label: Image tag
    description: Empty takes the chart's own version.
    type: string
    default: ""
    group: Image

  - variable: mode
    label: Mode
    description: >-
      observe only records, warn also tells the writer, enforce acts. Start with observe, and change to enforce once
      you have seen what the guard would do.
    type: enum
    options: [observe, warn, enforce]
    default: observe
    group: Guard
  - variable: noop.action
    label: Writes that change nothing
    description: absorb tells the writer that it succeeded and stores nothing. reject refuses them.
    type: enum
    options: [absorb, reject]
    default: absorb
    group: Guard
  - variable: budget.maxDelay
    label: Longest lag of a count
    description: How long Rancher may show an old count of ready clusters. A shorter time saves less.
    type: string
    default: 2m
    group: Guard
  - variable: noop.commits
    label: Commits that do not change a Bundle
    description: With absorb they store nothing, and a Bundle's commit label names the commit that last changed it.
    type: enum
    options: [pass, absorb]
    default: pass
    group: Guard
  - variable: size.limit
    label: Size limit
    description: Larger Bundles are refused. etcd itself stops at 1.5Mi, status included.
    type: string
    default: 1440Ki
    group: Guard
  - variable: replicas
    label: Replicas
    description: One is enough, since writes pass while the guard is down. More share the budgets.
    type: int
    min: 1
    max: 14
    default: 1
    group: Guard

  - variable: certificates.source
    label: Certificates from
    description: With self, the guard keeps and renews its own CA.
    type: enum
    options: [self, cert-manager, secret]
    default: self
    group: Certificates
  - variable: certificates.secretName
    label: Secret
    description: It holds tls.crt, tls.key and ca.crt, for bundleguard.bundleguard-system.svc.
    type: string
    default: ""
    required: true
    show_if: certificates.source=secret
    group: Certificates

  - variable: audit.persistence.enabled
    label: Keep the audit on a volume
    description: Needs one replica. Otherwise the audit goes to the pod's log.
    type: boolean
    default: false
    group: Audit
  - variable: audit.persistence.size
    label: Volume size
    type: string
    default: 1Gi
    show_if: audit.persistence.enabled=true
    group: Audit
  - variable: audit.persistence.storageClass
    label: Storage class
    type: storageclass
    default: ""
    show_if: audit.persistence.enabled=true
    group: Audit

  - variable: monitoring.serviceMonitor.enabled
    label: Collect metrics
    description: Needs Rancher Monitoring, or another Prometheus operator.
    type: boolean
    default: false
    group: Monitoring
  - variable: monitoring.alerts.enabled
    label: Alerts
    description: Turn on the metrics too.
    type: boolean
    default: false
    group: Monitoring
  - variable: etcd.quota
    label: etcd's quota
    description: >-
      etcd's quota-backend-bytes, such as 8Gi, or none. Empty means none on k3s without its embedded etcd, and etcd's
      default of 2Gi elsewhere.
    type: string
    default: ""
    group: Monitoring
  - variable: monitoring.dashboard.enabled
    label: Grafana dashboard
    description: Needs the namespace cattle-dashboards, which Rancher Monitoring makes.
    type: boolean
    default: false
    group: Monitoring
