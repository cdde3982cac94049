package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestMain keeps every test here from finding a real cluster.
func TestMain(m *testing.M) {
	os.Setenv("KUBECONFIG", os.DevNull)
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
	os.Exit(m.Run())
}

type outcome struct {
	code        int
	out, errOut string
}

// invoke runs a command line, whose first word is the program.
func invoke(t *testing.T, stdin string, line string, more ...string) outcome {
	t.Helper()
	var out, errOut bytes.Buffer
	code := Run(t.Context(), append(strings.Fields(line), more...), strings.NewReader(stdin), &out, &errOut)
	return outcome{code, out.String(), errOut.String()}
}

// expect checks the exit code, and that stdout holds each text however it is broken into lines and columns.
func (o outcome) expect(t *testing.T, code int, texts ...string) outcome {
	t.Helper()
	if o.code != code {
		t.Errorf("exit code %d, want %d:\n%s%s", o.code, code, o.out, o.errOut)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(o.out), " "), text) {
			t.Errorf("no %q in:\n%s%s", text, o.out, o.errOut)
		}
	}
	return o
}

func decodeOutput[T any](t *testing.T, o outcome) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.out), &value); err != nil {
		t.Fatalf("%v in:\n%s%s", err, o.out, o.errOut)
	}
	return value
}

func saveFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMistakesGetOneLineWithTheNextStep(t *testing.T) {
	trace := saveFile(t, "trace", "")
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
		got := invoke(t, "", "bundleguard "+line)
		if got.code != exitFailed || got.out != "" || strings.Count(got.errOut, "\n") != 1 ||
			!strings.Contains(got.errOut, want) {
			t.Errorf("%s: exit code %d, stdout %q, stderr %q; want %q", line, got.code, got.out, got.errOut, want)
		}
	}
}

func TestWorksAsAKubectlPlugin(t *testing.T) {
	invoke(t, "", "/bin/kubectl-bundleguard top --help").expect(t, 0, "Usage: kubectl bundleguard top [KIND[/NAME]]",
		"kubectl bundleguard top --sample 60s")
	invoke(t, "", "kubectl_complete-bundleguard top --group-by", "").expect(t, 0,
		"object writer gitrepo kind namespace owner bundle")
	invoke(t, "", "bundleguard completion bash").expect(t, 0, "__start_bundleguard")

	kubeconfig := saveFile(t, "config", "contexts: [{name: prod, context: {}}, {name: lab, context: {}}]")
	invoke(t, "", "bundleguard __complete audit --kubeconfig "+kubeconfig+" --context", "").expect(t, 0, "lab prod")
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
		help := invoke(t, "", "bundleguard help "+command).expect(t, 0, "Examples: #", "bundleguard "+command).out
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
