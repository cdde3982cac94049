package printers

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

const hostile = "a\x1b[2J\u009b1m\u202eb\r\nforged\t\x7f\U000e0041"

func TestTextSpellsOutWhatCouldDriveATerminal(t *testing.T) {
	for in, want := range map[string]string{
		"fleet-default/größe 値": "fleet-default/größe 値",
		hostile:                 `a\x1b[2J\u009b1m\u202eb\r\nforged\t\x7f\U000e0041`,
		"cut\xff":               "cut\ufffd",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
	if got := Line("first:\r\n  second\n"); got != "first: second" {
		t.Errorf("Line = %q", got)
	}
}

func TestDataFormatsKeepTextAndPrintNoControls(t *testing.T) {
	want := []string{hostile, "no", "null", "true", "1e3", "2026-01-01", "", "a: b # c", "plain"}
	for name, format := range map[string]struct {
		write func(io.Writer, any) error
		read  func([]byte, any) error
	}{
		"json": {JSON, json.Unmarshal},
		"yaml": {YAML, func(text []byte, into any) error { return yaml.Unmarshal(text, into) }},
	} {
		var out bytes.Buffer
		if err := format.write(&out, want); err != nil {
			t.Fatal(name, err)
		}
		if strings.ContainsFunc(strings.ReplaceAll(out.String(), "\n", ""), unsafe) {
			t.Errorf("%s has a raw control character: %q", name, out.String())
		}
		var got []string
		if err := format.read(out.Bytes(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s read back as %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestPageKeepsColumnsAndLines(t *testing.T) {
	var out strings.Builder
	page := NewPage(&out)
	page.Table("", [][]string{{"NAME", "SIZE"}, {"a\tb\n", ""}})
	page.Prose("Remedy: ", strings.Repeat("word ", 22))
	want := "NAME     SIZE\na\\tb\\n   -\nRemedy: " + strings.Repeat("word ", 19) + "word\n        word word\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", out.String(), want)
	}
}

func TestColumnsOnlyWidenUntilTheNextTable(t *testing.T) {
	var out strings.Builder
	page := NewPage(&out)
	page.Table(" ", [][]string{{"größe", "1"}})
	page.MoreRows(" ", [][]string{{"a", "2"}})
	page.Table("", [][]string{{"a", "3"}})
	if want := " größe   1\n a       2\na   3\n"; out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", out.String(), want)
	}
}

func TestCSVDisarmsFormulas(t *testing.T) {
	var out strings.Builder
	if err := CSV(&out, []string{"=1+1", " @SUM(A1)", "-2", `a,"b"`, "12", "x\n=1"}); err != nil {
		t.Fatal(err)
	}
	if want := `'=1+1,' @SUM(A1),'-2,"a,""b""",12,x\n=1` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestUnits(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(0), "0 B"}, {Bytes(1023), "1023 B"}, {Bytes(1024), "1.00 KiB"}, {Bytes(1<<20 - 1), "1.00 MiB"},
		{Bytes(1280 << 10), "1.25 MiB"}, {Bytes(768 << 10), "768 KiB"}, {Growth(-3 << 29), "-1.50 GiB"},
		{Growth(20 << 20), "+20.0 MiB"},
		{PerMinute(1024), "60.0 KiB/min"},
		{Duration(59600 * time.Millisecond), "1m"}, {Duration(200 * time.Second), "3m20s"},
		{Duration(76 * time.Hour), "3d4h"},
		{Count(1, "write"), "1 write"}, {Count(0, "write"), "0 writes"}, {List([]string{"a", "b", "c"}), "a, b and c"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestDurationsTakeDaysAndWeeks(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "1.5h": 90 * time.Minute, "30s1m": 90 * time.Second, "5us": 5 * time.Microsecond,
		"-1d": -24 * time.Hour,
		"1d":  24 * time.Hour, "1w": 168 * time.Hour, Duration(76 * time.Hour): 76 * time.Hour,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "d", "1.5d", "1 day", "99999999w"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}

func TestSizesAreParsedQuickly(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "2Gi": 2 << 30, "1.5MiB": 3 << 19, "8589934592": 8 << 30, "2e9": 2e9, "2GB": 2e9,
	} {
		if got, err := ParseBytes(text); err != nil || got != want {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "lots", "1e-999999999", "1e99", "1..2"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("%q was taken for %d", text, got)
		}
	}
}
