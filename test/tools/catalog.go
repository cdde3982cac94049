package tools

import "context"

const (
	kubernetesVersion   = "1.34.3"
	helmVersion         = "4.2.0"
	golangciLintVersion = "2.12.2"
	goreleaserVersion   = "2.11.2"
	// etcdVersion names the cache folder. What gets built is pinned by etcd/go.mod, and a test keeps the two in step.
	etcdVersion = "3.6.17"

	setupEnvtest = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
	// envtestVersion is a range, because controller-runtime publishes binaries for only some patch releases.
	envtestVersion = "1.34.x"
)

// An installer puts the named program on this machine, unless it did so before, and returns its path.
type installer func(ctx context.Context, name string) (string, error)

type tool struct {
	// oldest is the oldest usable version, which the program prints when given versionArg. Empty means any.
	oldest, versionArg string
	// beside, if set, limits the search of PATH to the folder that holds that other program.
	beside  string
	install installer
}

func catalog() map[string]tool {
	kubernetes := condaOr(envtestAssets, "kubernetes-"+kubernetesVersion,
		"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion)
	prometheus := debian("prometheus", "usr/bin/prometheus", "usr/bin/promtool")
	return map[string]tool{
		// Match conditions and ValidatingAdmissionPolicy are both generally available from 1.30.
		"kube-apiserver": {oldest: "1.30", versionArg: "--version", install: kubernetes},
		// A kubectl found alone is often a cloud vendor's wrapper, or too far from the server's version.
		"kubectl": {beside: "kube-apiserver", install: kubernetes},
		// etcd 3.4 lacks watch progress, without which controllers silently miss events.
		"etcd": {oldest: "3.5", versionArg: "--version", install: buildEtcd},
		"helm": {oldest: "4.0", versionArg: "version", install: condaOr(
			goInstall("helm.sh/helm/v4/cmd/helm", helmVersion), "helm-"+helmVersion, "kubernetes-helm="+helmVersion)},
		"golangci-lint": {oldest: "2.12", versionArg: "version", install: condaOr(
			goInstall("github.com/golangci/golangci-lint/v2/cmd/golangci-lint", golangciLintVersion),
			"golangci-lint-"+golangciLintVersion, "golangci-lint="+golangciLintVersion)},
		"goreleaser": {oldest: "2.11", versionArg: "--version", install: condaOr(
			goInstall("github.com/goreleaser/goreleaser/v2", goreleaserVersion), "goreleaser-"+goreleaserVersion,
			"goreleaser="+goreleaserVersion)},
		"prometheus": {install: prometheus},
		"promtool":   {install: prometheus},
		"chromium":   {install: debian("chromium", "usr/lib/chromium/chromium")},
	}
}
