package cmd_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
)

func TestMistakesGetOneLineWithTheNextStep(t *testing.T) {
	trace := cmdtest.SaveFile(t, "trace", "")
	for line, want := range map[string]string{
		"top":                            "no cluster is configured: pass --kubeconfig",
		"top --sample 1s":                "no cluster is configured",
		"status":                         "no cluster is configured",
		"audit -f":                       "no cluster is configured",
		"snapshots":                      "no cluster is configured",
		"top --kubeconfig /no/such/file": "kubeconfig /no/such/file does not exist",
		"top --context nowhere":          "cannot use the kubeconfig",
		"top -o xml": "use one of table, wide, json, yaml, csv, rules; " +
			"see `bundleguard top --help`",
		"top --resource pods":                         "--resource needs --sample",
		"top --sample 0s":                             "--sample takes a duration above zero",
		"top --record t":                              "--record needs --sample",
		"top --snapshot x --sample 1d":                "--snapshot and --sample are two sources",
		"top --snapshot " + trace:                     trace,
		"top --snapshot=":                             "--snapshot takes a file's name",
		"top --snapshot x --watch":                    "goes with neither",
		"top --interval 1s":                           "--interval needs --watch",
		"report --snapshot " + trace + " -o " + trace: "-o names the snapshot itself",
		"top --mode warn":                             "--mode needs --sample",
		"top bundle/":                                 `"bundle/" names no object`,
		"top --url http://192.0.2.1:8081":             "is not an admin address on loopback",
		"tpo":                                         "Did you mean this? top",
		"audit --since yesterday":                     "use an age such as 90m",
		"audit --since 1h --until 2h":                 "--until is before --since",
		"audit --rule size":                           "use one of churn-budget, size-limit",
		"audit no-such-file":                          "cannot open no-such-file: no such file or directory",
		"check -":                                     "found no Bundle in standard input",
		"check - --clusters 0":                        "--clusters takes a number from 1",
		"check - --size-limit 1MB":                    "is not a quantity",
		"replay":                                      "name a trace file",
		"replay - --config /no/such/file":             "cannot read the config",
		"report -o json":                              "a report is always HTML",
		"report -o /no/such/dir/r.html":               "cannot write the report",
		"report --trace " + trace + " -o " + trace:    "-o names the trace itself",
		"snapshots --retention 0":                     "--retention must be 1 or more",
		"status --quota lots":                         "use a size such as 2Gi",
	} {
		got := cmdtest.Run(t, "", "bundleguard "+line)
		if got.Code != cmdutil.ExitFailed || got.Out != "" || strings.Count(got.ErrOut, "\n") != 1 ||
			!strings.Contains(got.ErrOut, want) {
			t.Errorf("%s: exit code %d, stdout %q, stderr %q; want %q", line, got.Code, got.Out, got.ErrOut, want)
		}
	}
}

func TestWorksAsAKubectlPlugin(t *testing.T) {
	cmdtest.Run(t, "", "/bin/kubectl-bundleguard top --help").Expect(t, 0,
		"Usage: kubectl bundleguard top [KIND[/NAME]]",
		"kubectl bundleguard top --sample 60s")
	cmdtest.Run(t, "", "kubectl_complete-bundleguard top --group-by", "").Expect(t, 0,
		"object writer gitrepo kind namespace owner bundle")
	cmdtest.Run(t, "", "bundleguard completion bash").Expect(t, 0, "__start_bundleguard")

	kubeconfig := cmdtest.SaveFile(t, "config", "contexts: [{name: prod, context: {}}, {name: lab, context: {}}]")
	cmdtest.Run(t, "", "bundleguard __complete audit --kubeconfig "+kubeconfig+" --context", "").Expect(t, 0,
		"lab prod")
}

func TestDiagnosisCommandsHaveExamplesAndAreDocumented(t *testing.T) {
	pages, err := filepath.Glob("../../docs/commands/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	var page []byte
	for _, name := range append(pages, "../../docs/commands.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		page = append(page, text...)
	}
	for _, name := range pages {
		command := strings.TrimSuffix(filepath.Base(name), ".md")
		help := cmdtest.Run(t, "", "bundleguard help "+command).Expect(t, 0, "Examples: #", "bundleguard "+command).Out
		_, flags, _ := strings.Cut(help, "\nFlags:")
		for line := range strings.Lines(flags) {
			if _, rest, ok := strings.Cut(line, " --"); ok {
				if flag := "--" + strings.Fields(rest)[0]; flag != "--help" && !bytes.Contains(page, []byte("`"+flag)) {
					t.Errorf("the docs lack %s %s", command, flag)
				}
			}
		}
	}
}

func TestVersionIsAFlagAndACommand(t *testing.T) {
	for _, argument := range []string{"--version", "version"} {
		assert.Equal(t, "bundleguard dev\n", cmdtest.Run(t, "", "kubectl-bundleguard "+argument).Expect(t, 0).Out)
	}
}
