// Package report writes one self-contained HTML page for a support case, or of the history for a manager. It has no
// script and loads nothing.
package report

import (
	"bytes"
	"cmp"
	_ "embed" // For the page and its style.
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

var (
	//go:embed page.html
	pageText string
	//go:embed history.html
	historyText string
	//go:embed page.css
	styleText string
)

const (
	maxGroups     = 10
	maxSums       = 30
	maxRejections = 20
)

// Content is what a report shows.
type Content struct {
	Ranking *top.Ranking
	Stats   churn.Stats
	// Rejections come oldest first.
	Rejections []audit.Record
	// Namespace is set if the ranking is narrowed to one.
	Namespace string
	// EtcdBytes is the size of etcd's file if a sample or a snapshot tells it, and Quota what to compare that with.
	EtcdBytes int64
	Quota     config.Quota
	// Limit is how many GitRepos and kinds of the history to name.
	Limit   int
	Version string
	Made    time.Time
}

// view is what the template reads.
type view struct {
	Content
	Style             template.CSS
	Sum, Rate, Refuse *chart
	History           *historyView
	Groups            []groupTable
	Sums              []rejectionSum
	Shown, MoreSums   int
	Latest            []audit.Record
	Settings          []setting
}

type groupTable struct {
	Title string
	By    churn.Grouping
	Rows  []churn.Group
}

// Name names one of the rows.
func (t groupTable) Name(g churn.Group) string { return top.GroupName(t.By, g) }

// rejectionSum is the rejections of one object and writer under one rule.
type rejectionSum struct {
	audit.Record
	First time.Time
}

// Write writes the page.
func Write(w io.Writer, content Content) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"text":   printers.Text,
		"bytes":  printers.Bytes,
		"rate":   printers.PerMinute,
		"time":   printers.Time,
		"count":  printers.Count[int],
		"writer": fleet.ShortWriter,
		"echo":   top.EchoSentence,
		"join":   func(items []string) string { return strings.Join(items, ", ") },
		"share": func(part, whole int64) string {
			return fmt.Sprintf("%.2f", 100*float64(part)/float64(max(1, whole)))
		},
		"minus":    func(a, b int64) int64 { return a - b },
		"count64":  printers.Count[int64],
		"duration": printers.Duration,
		"state":    stateWord,
		"prose":    prose,
		"percent":  func(part, whole int64) string { return fmt.Sprintf("%d%%", 100*part/whole) },
		"minute":   minute,
		"dated":    dated,
	}).Parse(historyText + pageText)
	if err != nil {
		return err
	}
	s := content.Stats
	v := view{
		Content: content,
		Style:   template.CSS(styleText),
		History: newHistoryView(content.Ranking.History, content.Limit),
	}
	v.Shown = content.Ranking.Matched - content.Ranking.Hidden(content.Ranking.Rows)
	v.Sum, v.Rate, v.Refuse = charts(s.Timeline, s.Since, s.Until)
	v.Groups = []groupTable{
		{"Writer", churn.ByWriter, s.Writers[:min(maxGroups, len(s.Writers))]},
		{"GitRepo", churn.ByGitRepo, s.GitRepos[:min(maxGroups, len(s.GitRepos))]},
	}

	sums := sumRejections(content.Rejections)
	v.Sums, v.MoreSums = sums[:min(maxSums, len(sums))], max(0, len(sums)-maxSums)
	v.Latest = slices.Clone(content.Rejections[max(0, len(content.Rejections)-maxRejections):])
	slices.Reverse(v.Latest)
	var draft bytes.Buffer
	if err := page.Execute(&draft, v); err != nil {
		return err
	}
	v.Settings = settingsIn(draft.Bytes())
	return page.Execute(w, v)
}

// prose sets what stands between backquotes as code.
func prose(text string) template.HTML {
	parts := strings.Split(template.HTMLEscapeString(printers.Text(text)), "`")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "<code>" + parts[i] + "</code>"
	}
	return template.HTML(strings.Join(parts, ""))
}

// sumRejections ranks by number. Each sum keeps its last record's message.
func sumRejections(records []audit.Record) []rejectionSum {
	key := func(r rejectionSum) [6]string {
		return [...]string{r.Kind, r.Namespace, r.Name, r.Writer, string(r.Rule), r.Action.String()}
	}
	sums := aggregate.NewSums(key, func(sum *rejectionSum, later rejectionSum) {
		later.Count += sum.Count
		sum.Record = later.Record
	})
	for _, record := range records {
		sums.Add(rejectionSum{record, record.Time})
	}
	return sums.Ranked(func(a, b rejectionSum) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), a.First.Compare(b.First), strings.Compare(a.Name, b.Name))
	})
}
