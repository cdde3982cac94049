package serve

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/server"
)

func addFlags(flags *pflag.FlagSet, o *server.Options) {
	flags.StringVar(&o.Listen, "listen", ":9443", "`address` of /mutate and /validate, over TLS")
	flags.StringVar(&o.MetricsListen, "metrics-listen", ":8080", "`address` of /metrics, /healthz and /readyz")
	flags.StringVar(&o.AdminListen, "admin-listen", "127.0.0.1:8081",
		"loopback `address` that top, audit and the other commands ask")
	flags.StringVar(&o.AuditFile, "audit-file", "", "`file` for the audit, rotated by size (default stdout)")
	flags.StringVar(&o.ConfigFile, "config", "", "YAML config `file`, reloaded when it changes")
	flags.IntVar(&o.Replicas, "replicas", 1, "how many guards share the budgets")
	flags.IntVar(&o.TrackedObjects, "tracked-objects", budget.DefaultCapacity,
		"how many objects to keep budgets and churn for")
	// Only a test has reason to change this: the history's rule for quick growth counts in readings.
	flags.DurationVar(&o.ReadEtcdEvery, "read-etcd-every", time.Minute,
		"time between two readings of the API server's metrics")
	flags.Lookup("read-etcd-every").Hidden = true
	// Only a test can know this. It spares the test the minutes in which a new guard refuses no Bundle of a GitRepo.
	flags.BoolVar(&o.AssumeNoMissedDeletes, "assume-no-missed-deletes", false,
		"assume that no Bundle was deleted just before the start")
	flags.Lookup("assume-no-missed-deletes").Hidden = true
	cmdutil.DurationVar(flags, &o.ShutdownDelay, "shutdown-delay", 0,
		"how long to go on serving after SIGTERM, while /readyz fails")
	cmdutil.DurationVar(flags, &o.Cluster.CAOverlap, "ca-overlap", server.DefaultOverlap,
		"how long a new CA is in the caBundle before the guard serves from it")
	cmdutil.AddOverrideFlags(flags, o.Overrides)
	addClusterFlags(flags, &o.Cluster)
}

func addClusterFlags(flags *pflag.FlagSet, o *server.ClusterOptions) {
	flags.StringVar(&o.CertDir, "cert-dir", "",
		"directory with tls.crt and tls.key, reloaded on change (default: keep a CA in the cluster)")
	flags.StringVar(&o.CAFile, "ca-file", "",
		"CA of the certificate in --cert-dir, to keep in the webhook configurations' caBundle")
	flags.StringVar(&o.ClientCAFile, "client-ca-file", "",
		"admit only callers with a client certificate from these CAs")
	flags.StringArrayVar(&o.ClientNames, "client-name", nil,
		"admit only client certificates with this common name; may be repeated")
	flags.StringVar(&o.Namespace, "namespace", "", "the guard's namespace, which holds its CA, the pause and its "+
		"records (default "+kube.DefaultGuardNamespace+"; with --cert-dir alone no cluster is used)")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "",
		"kubeconfig file, with which the guard can wake Fleet (default: $KUBECONFIG, then the pod's ServiceAccount)")
}
