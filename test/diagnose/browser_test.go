package diagnose

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
	"github.com/bundleguard/bundleguard/test/tools"
)

// inspector frames the report at a desktop's and a phone's width, and posts what the browser made of it.
const inspector = `<!DOCTYPE html><link rel="icon" href="data:,">
<iframe src="/report" width="1280" height="900"></iframe><iframe src="/report" width="390" height="800"></iframe>
<script>
onload = () => fetch("/seen", {method: "POST",
  body: JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  const inside = (inner, outer) => inner.height > 0 && inner.left >= outer.left && inner.right <= outer.right &&
    inner.top >= outer.top && inner.bottom <= outer.bottom;
  return {
    text: page.body.innerText,
    ran: Boolean(window.ran || frame.contentWindow.ran),
    foreign: all("script, img, iframe, object, link, form, b, [onerror], [onload], [onmouseover]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: all("svg.chart").map(svg => [...svg.querySelectorAll("rect, polyline")].filter(mark =>
      inside(mark.getBoundingClientRect(), svg.getBoundingClientRect())).length),
    barColour: frame.contentWindow.getComputedStyle(page.querySelector("rect.kept")).fill,
    rows: all("#objects tbody tr").length,
  };
}))});
</script>`

type seen struct {
	Text, BarColour         string
	Ran                     bool
	Foreign, Overflow, Rows int
	Charts                  []int
}

// browse opens a page in Chromium, and fails if the page asks for anything.
func browse(t *testing.T, page []byte) []seen {
	t.Helper()
	result := make(chan []seen, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			fmt.Fprint(w, inspector)
		case "/report":
			_, _ = w.Write(page)
		case "/seen":
			var frames []seen
			if err := json.NewDecoder(r.Body).Decode(&frames); err != nil {
				t.Error(err)
			}
			result <- frames
		default:
			t.Errorf("the page asked for %s", r.URL)
		}
	}))
	defer server.Close()

	// Not t.TempDir, whose removal fails the test if one of Chromium's helpers is still writing.
	profile, err := os.MkdirTemp(shared.Dir, "chromium-")
	require.NoError(t, err)
	browser := exec.Command(tools.Must(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic",
		"--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--user-data-dir="+profile,
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0", server.URL)
	if os.Geteuid() == 0 {
		browser.Args = append(browser.Args, "--no-sandbox")
	}
	process, err := shared.StartProcess(browser, filepath.Join(profile, "log"))
	require.NoError(t, err)
	defer func() {
		_ = process.Signal(syscall.SIGTERM) // It takes its helpers with it.
		<-process.Done()
	}()
	select {
	case frames := <-result:
		return frames
	case <-process.Done():
	case <-time.After(waitLimit):
	}
	t.Fatalf("Chromium showed nothing:\n%s", process.Log())
	return nil
}

func TestReportShowsHostileNamesAsTextInABrowser(t *testing.T) {
	t.Parallel()
	hostile := []string{
		`</td></table><script>top.ran=1</script>`, `"><img src=/leak onerror=top.ran=1>`, `'><svg onload=top.ran=1><b>`,
		`</style></title>{{.Style}}&lt;`, `" onmouseover="top.ran=1`,
	}
	s := story.New()
	for i, name := range hostile {
		bundle, all := story.Deployed(name, 600_000, 1)
		bundle.Labels[fixture.RepoLabel], all[0].Labels[fixture.ClusterLabel] = name, name
		switch i {
		case 0:
			s.SampleLoop(bundle, all, 0, 8)
		case 1:
			s.Rollout(bundle, 12)
		default:
			s.Update(name, bundle, func() { bundle.Labels[name] = "x" })
		}
	}
	oversized := fixture.NewBundle(strings.Repeat("long", 90), "evil\u202egnp.exe", 1_500_000)
	oversized.Spec.Resources[1].Name = hostile[1]
	s.Create(hostile[4], oversized)

	file := filepath.Join(t.TempDir(), "report.html")
	admin().run(t, "report -o", file, "--trace", save(t, "<b>trace", s.Trace()),
		"--config", save(t, "config", []byte("budget: {action: reject}"))).Expect(0)
	page, err := os.ReadFile(file)
	require.NoError(t, err)
	links := regexp.MustCompile(`(?:src|href)="[^"]*"|url\(|@import`).FindAllString(string(page), -1)
	if len(links) != 1 ||
		!strings.Contains(links[0], "github.com/rancher/fleet") {
		t.Errorf("the page refers to %q, want only the link to Fleet's issue", links)
	}

	// The page's own policy forbids scripts. Escaping must hold without it too.
	unprotected := bytes.Replace(page, []byte("Content-Security-Policy"), []byte("none"), 1)
	for _, frame := range append(browse(t, page), browse(t, unprotected)...) {
		if frame.Ran || frame.Foreign > 0 || frame.Overflow > 0 || frame.Rows != 7 ||
			frame.BarColour == "rgb(0, 0, 0)" {
			frame.Text = ""
			t.Fatalf("%+v", frame)
		}
		if len(frame.Charts) != 3 || frame.Charts[0] != 2 || frame.Charts[1] < 20 || frame.Charts[2] < 10 {
			t.Errorf("visible marks in each chart: %v", frame.Charts)
		}
		expected := []string{"Sample loop", "Rollout fan-out", "churn-budget", "size-limit", "This is an estimate"}
		for _, text := range slices.Concat(hostile, []string{`evil\u202egnp.exe`, "<b>trace"}, expected) {
			if !strings.Contains(frame.Text, text) {
				t.Errorf("the page does not show %q", text)
			}
		}
	}
}
