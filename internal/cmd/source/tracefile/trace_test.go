package tracefile_test

import (
	"bytes"
	"encoding/json"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

func run(t testing.TB, trace io.Reader) (churn.Stats, coverage.Coverage, error) {
	t.Helper()
	settings, err := config.Parse(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := tracefile.Trace{Name: input.Stdin, Stdin: trace, Config: settings}.Ask(t.Context(),
		source.Question{})
	if err != nil {
		return churn.Stats{}, coverage.Coverage{}, err
	}
	return answer.Churn, answer.Coverage, nil
}

// loop has eleven samples after the first drift, a pause apart.
func loop(pause time.Duration) *story.Story {
	s := story.New()
	bundle, all := story.Deployed("shop", 5000, 1)
	for range 12 {
		all[0].ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "fleetagent", Time: new(metav1.NewTime(s.Now))}}
		s.SampleLoop(bundle, all, 0, 1)
		s.Now = s.Now.Add(pause)
	}
	return s
}

func TestBudgetsRunOnTheTracesClock(t *testing.T) {
	for pause, absorbed := range map[time.Duration]int64{0: 8, time.Minute: 0} {
		stats, _ := loop(pause).Replay(t, "", churn.Query{Kind: "Bundle"})
		if stats.Absorbed != absorbed {
			t.Errorf("with pauses of %v, %d samples were absorbed, want %d", pause, stats.Absorbed, absorbed)
		}
	}
}

func TestConfigDecidesWhatIsSaved(t *testing.T) {
	enforced, covered := loop(0).Replay(t, "", churn.Query{})
	observed, _ := loop(0).Replay(t, "mode: observe", churn.Query{})
	exempt, _ := loop(0).Replay(t, "exempt: {namespaces: [fleet-default]}", churn.Query{})
	if enforced.AvoidedBytes == 0 || observed.AvoidedBytes != 0 || observed.AvoidableBytes != enforced.AvoidedBytes ||
		exempt.Absorbed != 0 {
		t.Errorf("enforce %+v, observe %+v, exempt %+v", enforced.Totals, observed.Totals, exempt.Totals)
	}
	if !strings.HasPrefix(covered.Notes[0], "This is an estimate") ||
		covered.Until.Sub(covered.Since) != 23*time.Second {
		t.Errorf("coverage %+v", covered)
	}
}

func TestEveryLayoutReadsAlike(t *testing.T) {
	s := loop(time.Minute)
	want, _ := s.Replay(t, "", churn.Query{})
	var bare, indented bytes.Buffer
	for _, step := range s.Steps {
		bare.Write(append(step.Review, '\n'))
	}
	array := "[" + strings.ReplaceAll(strings.TrimSpace(string(s.Trace())), "\n", ",") + "]"
	if err := json.Indent(&indented, []byte(array), "", "\t"); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF and blank lines": strings.ReplaceAll(string(s.Trace()), "\n", "\r\n\r\n"),
		"an indented array":    indented.String(),
		"as jq prints it": strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`,
			"&").Replace(string(s.Trace())),
		"other spellings of time": strings.NewReplacer(`{"time":"2026-03-01T`, `{"time":"2026-03-01 `, `Z","review"`,
			`.5+0000","review"`).Replace(string(s.Trace())),
		"bare reviews": bare.String(),
	} {
		got, covered, err := run(t, strings.NewReader(text))
		if err != nil || got.Totals != want.Totals {
			t.Errorf("%s: %+v, %v; want %+v", name, got.Totals, err, want.Totals)
		}
		noted := strings.Contains(strings.Join(covered.Notes, " "), "24 reviews had no time")
		if noted != (name == "bare reviews") {
			t.Errorf("%s: notes %q", name, covered.Notes)
		}
	}
}

func TestDeleteAheadOfBareReviewsDoesNotStartTheClock(t *testing.T) {
	got, covered, err := run(t,
		strings.NewReader(`{"request":{"uid":"1","operation":"DELETE"}}`+string(loop(0).Steps[0].Review)))
	if err != nil || !got.Since.Equal(story.Start) ||
		!strings.Contains(strings.Join(covered.Notes, " "), "Not counted: 1 review") {
		t.Errorf("since %v, notes %q, %v", got.Since, covered.Notes, err)
	}
}

func TestBrokenTraceNamesTheLineAndNotItsText(t *testing.T) {
	good := string(loop(0).Trace())
	first, _, _ := strings.Cut(good, "\n")
	for _, c := range []struct{ text, want string }{
		{"", " holds no review of a write; a trace holds"},
		{good + `{"time":"hunter2`, ": line 25 is cut short"},
		{first[:200] + "\n" + good, ": line 1 is cut short"},
		{good + `{"hunter2"}`, ": line 25 is not valid JSON"},
		{good + "\nhunter2\n", ": line 26 is not JSON"},
		{strings.Repeat(" ", 33<<20) + good, ": line 1 follows more than 32.0 MiB with no object"},
		{"{" + strings.Repeat(" ", 33<<20), ": line 1 starts an object of more than 32.0 MiB"},
		{first + "\n" + `{"hunter2":1}`, ": line 2: not an AdmissionReview"},
		{strings.Replace(first, "2026-03-01T12:00:00Z", "hunter2", 1), ": line 1: the time is not in RFC 3339"},
	} {
		_, _, err := run(t, strings.NewReader(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), "standard input"+c.want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// repeating reads the same text again and again, and notes the live heap between rounds.
type repeating struct {
	text   []byte
	rest   []byte
	rounds int
	heapAt map[int]uint64
}

func (r *repeating) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		if _, wanted := r.heapAt[r.rounds]; wanted {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			r.heapAt[r.rounds] = stats.HeapAlloc
		}
		r.rounds--
		if r.rounds < 0 {
			return 0, io.EOF
		}
		r.rest = r.text
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func TestMemoryDoesNotGrowWithTheTrace(t *testing.T) {
	s := story.New()
	bundle, _ := story.Deployed("shop", 100_000, 1)
	s.Status(fixture.ControllerUser, bundle, func() { fixture.Touch(bundle.Status.Conditions, s.Now) })
	trace := &repeating{text: s.Trace(), rounds: 250, heapAt: map[int]uint64{240: 0, 0: 0}}
	stats, _, err := run(t, trace)
	if early, late := trace.heapAt[240], trace.heapAt[0]; err != nil || stats.Writes != 250 || late > early+1<<20 {
		t.Errorf("%d writes, %v; over 48 MB of trace the heap went from %d to %d", stats.Writes, err, early, late)
	}
}

// Whatever the text, a replay either names the input in one line, or counts no more writes than the text has requests.
func FuzzReplay(f *testing.F) {
	first, _, _ := strings.Cut(string(loop(0).Trace()), "\n")
	f.Add(first)
	f.Add(first + first[:90])
	f.Add(`[{"request":{"uid":"1","operation":"DELETE"}}]`)
	f.Fuzz(func(t *testing.T, rest string) {
		text := " " + rest // Neither gzip nor UTF-16.
		s, _, err := run(t, strings.NewReader(text))
		if err != nil && (!strings.Contains(err.Error(), "standard input") || strings.Contains(err.Error(), "\n")) {
			t.Errorf("error %q", err)
		}
		if !strings.Contains(text, `\u`) && s.Writes > int64(strings.Count(text, `"request"`)) {
			t.Errorf("%d writes", s.Writes)
		}
	})
}
