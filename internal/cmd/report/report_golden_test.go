package report_test

import (
	"regexp"
	"testing"

	"github.com/bundleguard/bundleguard/test/golden"
)

func TestGoldenReport(t *testing.T) {
	s := golden.New(t)
	s.Trace("trace.jsonl")
	s.Snapshot("etcd.db")
	guard := s.Guard()
	s.Commands("guard", "report -o -"+guard)
	s.Commands("file", "report"+guard, "report -o json"+guard)

	// Every page has the same style sheet, so one golden file holds it.
	style := regexp.MustCompile(`(?s)<style>.*</style>`)
	for name, flags := range map[string]string{
		"since":    "--since 1w" + guard,
		"trace":    "--trace trace.jsonl --limit 3",
		"snapshot": "--snapshot etcd.db --limit 2",
	} {
		s.Compare(name, style.ReplaceAllString(s.Transcript("report -o - "+flags), "<style/>"))
	}
}
