package input

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestSavedFormsReadAlike(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":            "é: 1",
		"byte order mark":  "\ufeffé: 1",
		"UTF-16 LE":        "\xff\xfe\xe9\x00:\x00 \x001\x00",
		"UTF-16 BE":        "\xfe\xff\x00\xe9\x00:\x00 \x001",
		"gzip with a mark": packed("\ufeffé: 1"),
	} {
		file, err := Open(Stdin, strings.NewReader(saved))
		if err != nil {
			t.Fatal(name, err)
		}
		if got, err := io.ReadAll(file); err != nil || string(got) != "é: 1" {
			t.Errorf("%s: read %q, %v", name, got, err)
		}
		if got := Text([]byte(saved)); !strings.HasPrefix(name, "gzip") && string(got) != "é: 1" {
			t.Errorf("%s: Text gives %q", name, got)
		}
	}
}

func TestErrorsNameTheFileAndTheNextStep(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "gone.yaml")
	for name, want := range map[string]string{
		dir:     dir + " is a directory: name a file",
		missing: "cannot open " + missing + ": no such file or directory; check the path",
		Stdin:   "standard input ends too early: copy or save it again",
	} {
		if _, err := Open(name, strings.NewReader(packed("text")[:5])); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheLimitCountsUnpackedBytes(t *testing.T) {
	fits := strings.Repeat("a", 1<<10)
	for _, saved := range []string{fits, packed(fits)} {
		if text, err := ReadFile(Stdin, strings.NewReader(saved), 1<<10); err != nil || string(text) != fits {
			t.Errorf("at the limit: read %d bytes, %v", len(text), err)
		}
	}
	for _, saved := range []string{fits + "a", packed(fits + "a")} {
		const want = "standard input holds more than the limit of 1.00 KiB: check that it is the right file, " +
			"or split it"
		if _, err := ReadFile(Stdin, strings.NewReader(saved), 1<<10); err == nil || err.Error() != want {
			t.Errorf("past the limit: %v", err)
		}
	}
}

func TestAFileThatIsTooLargeIsRefusedUnread(t *testing.T) {
	name := filepath.Join(t.TempDir(), "sparse")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, StreamLimit+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(name, nil); err == nil ||
		!strings.Contains(err.Error(), name+" holds more than the limit of 16.0 GiB") {
		t.Errorf("got %v", err)
	}
}
