package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Warnings name the settings that are valid, and yet unlikely to do what was meant.
func (c *Config) Warnings(now time.Time) []string {
	top := c.doubts()
	warnings := slices.Concat(c.warnings, top)
	for _, namespace := range slices.Sorted(maps.Keys(c.Namespaces)) {
		for _, doubt := range c.Namespaces[namespace].doubts() {
			if !slices.Contains(top, doubt) {
				warnings = append(warnings, fmt.Sprintf("in namespace %s, %s", namespace, doubt))
			}
		}
	}
	if slices.Contains(c.Exempt.Users, "*") || slices.Contains(c.Exempt.Groups, "*") ||
		slices.Contains(c.Exempt.Namespaces, "*") {
		warnings = append(warnings, "a lone * under exempt covers every write, so the guard only counts; mode: "+
			"observe also says what it would save")
	}
	for _, entry := range c.Declared {
		if entry.Above != "" && entry.sizeLimit+entry.limits.Updates.Bytes+entry.limits.Creates.Bytes == 0 {
			warnings = append(warnings, "the entry for "+entry.Name()+" has above, which holds back only updates, "+
				"creates and size; its noise is absorbed however full etcd is")
		}
	}
	for _, e := range c.Exceptions {
		if e.Ended(now) {
			warnings = append(warnings,
				fmt.Sprintf("the size exception for %s ended at %s; remove or renew it", &e, printers.Time(e.Until)))
		} else if e.Limit > c.EtcdLimit {
			warnings = append(warnings,
				aboveEtcd("the limit of the size exception for "+e.String(), e.Limit, c.EtcdLimit))
		}
	}
	return warnings
}

func (s Settings) doubts() (doubts []string) {
	const (
		smallChart = 64 << 10
		// etcd keeps history for up to ten minutes.
		history = 600
	)
	b, size, quota := s.Budget, printers.Bytes, s.EtcdQuota.Bytes()
	doubt := func(holds bool, format string, args ...any) {
		if holds {
			doubts = append(doubts, fmt.Sprintf(format, args...))
		}
	}
	doubt(s.SizeLimit > s.EtcdLimit, "%s", aboveEtcd("size.limit", s.SizeLimit, s.EtcdLimit))
	doubt(s.SizeLimit < smallChart, "size.limit is %s, which refuses most charts", size(s.SizeLimit))
	doubt(s.SizeWarn > s.SizeLimit, "size.warn is %s, above the size.limit of %s, so no warning comes before a refusal",
		size(s.SizeWarn), size(s.SizeLimit))
	doubt(s.SizeWarn < likelyWithoutUnit, "size.warn is %s, which warns of nearly every object; is a unit missing?",
		size(s.SizeWarn))
	doubt(b.Bytes < likelyWithoutUnit, "budget.bytes is %s, less than one Bundle; is a unit missing?", size(b.Bytes))
	doubt(b.BytesPerSecond < 256, "budget.bytesPerSecond is %s, so the budget hardly refills; is a unit missing?",
		size(b.BytesPerSecond))
	doubt(b.TotalBytes < b.Bytes, "totalBudget.bytes is %s, less than one object's budget.bytes of %s",
		size(b.TotalBytes), size(b.Bytes))
	doubt(b.TotalBytesPerSecond < b.BytesPerSecond,
		"totalBudget.bytesPerSecond is %s, less than one object's budget.bytesPerSecond of %s",
		size(b.TotalBytesPerSecond), size(b.BytesPerSecond))
	doubt(quota > 0 && b.TotalBytes+history*b.TotalBytesPerSecond > quota,
		"totalBudget allows %s between two compactions, more than etcd's quota of %s",
		size(b.TotalBytes+history*b.TotalBytesPerSecond), size(quota))
	doubt(b.MaxDelay < time.Second, "budget.maxDelay is %s and outranks both budgets, so next to nothing is deferred",
		b.MaxDelay)
	doubt(b.MaxDelay > 15*time.Minute, "budget.maxDelay is %s, and Rancher may show a status that old",
		printers.Duration(b.MaxDelay))
	doubt(s.OverBudget == Reject && b.MaxRefusals == 0,
		"budget.action is reject and budget.maxRefusals is 0, so every write beyond a budget passes")
	return doubts
}

func aboveEtcd(what string, limit, etcdLimit int64) string {
	return fmt.Sprintf("%s is %s, but etcd takes only %s; if you have raised its --max-request-bytes, "+
		"set size.etcdLimit",
		what, printers.Bytes(limit), printers.Bytes(etcdLimit))
}
