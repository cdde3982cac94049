// Package cmdtest runs command lines inside a test.
package cmdtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/internal/cmd"
)

// init keeps every test that runs a command from finding a real cluster.
func init() {
	os.Setenv("KUBECONFIG", os.DevNull)
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
}

// Outcome is what a command printed, and its exit code.
type Outcome struct {
	Code        int
	Out, ErrOut string
}

// Run runs a command line, whose first word is the program.
func Run(t *testing.T, stdin string, line string, more ...string) Outcome {
	t.Helper()
	var out, errOut bytes.Buffer
	code := cmd.Run(t.Context(), append(strings.Fields(line), more...), strings.NewReader(stdin), &out, &errOut)
	return Outcome{code, out.String(), errOut.String()}
}

// Expect checks the exit code, and that stdout holds each text however it is broken into lines and columns.
func (o Outcome) Expect(t *testing.T, code int, texts ...string) Outcome {
	t.Helper()
	if o.Code != code {
		t.Errorf("exit code %d, want %d:\n%s%s", o.Code, code, o.Out, o.ErrOut)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(o.Out), " "), text) {
			t.Errorf("no %q in:\n%s%s", text, o.Out, o.ErrOut)
		}
	}
	return o
}

// Decode reads the output of -o json.
func Decode[T any](t *testing.T, o Outcome) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.Out), &value); err != nil {
		t.Fatalf("%v in:\n%s%s", err, o.Out, o.ErrOut)
	}
	return value
}

// SaveFile writes a file in a temporary folder, and returns its path.
func SaveFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// ServeJSON answers each path with its text, or with Forbidden if that is "403". Any other path is not found.
func ServeJSON(t *testing.T, answers map[string]string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch answer := answers[r.URL.Path]; answer {
		case "":
			w.WriteHeader(http.StatusNotFound)
		case "403":
			w.WriteHeader(http.StatusForbidden)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, answer)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
