package budget

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	start  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	limits = Limits{
		Samples: 3, SampleEvery: time.Minute, Bytes: 4 << 20, BytesPerSecond: 32 << 10, MaxRefusals: 14,
		MaxDelay: 2 * time.Minute, TotalBytes: 1 << 30, TotalBytesPerSecond: 1 << 30,
	}
)

// pattern asks n times, and writes + for each yes and - for each no.
func pattern(n int, ask func() bool) (answers string) {
	for range n {
		answers += map[bool]string{true: "+", false: "-"}[ask()]
	}
	return answers
}

func expect(t *testing.T, when, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", when, got, want)
	}
}

func TestSamplesRefillAtOneAMinute(t *testing.T) {
	ledger, w := NewLedger(10), Write{UID: "a", Time: start}
	ask := func() bool { return ledger.AllowSample(w, limits, false) }
	expect(t, "at first", pattern(5, ask), "+++--")
	w.Time = start.Add(59 * time.Second)
	expect(t, "just short of a minute", pattern(1, ask), "-")
	w.Time = start.Add(time.Minute)
	expect(t, "after a minute", pattern(2, ask), "+-")
	w.Time = start.Add(24 * time.Hour)
	expect(t, "after a day", pattern(4, ask), "+++-")
	w.UID = "b"
	expect(t, "another object", pattern(4, ask), "+++-")
}

func rewrites(ledger *Ledger, w *Write) func() bool {
	return func() bool {
		allowed := ledger.AllowRewrite(*w, limits, Reject).Allowed
		if allowed && !w.DryRun {
			w.StoredStatus++
		}
		return allowed
	}
}

func TestAtMostFourteenRefusalsInARow(t *testing.T) {
	w := Write{UID: "a", Time: start, Bytes: 1 << 20}
	expect(t, "with no time passing", pattern(35, rewrites(NewLedger(10), &w)), "++++--------------+--------------+-")
}

func TestAWriteThatWasAllowedButFailedDoesNotStartANewRun(t *testing.T) {
	ledger, w := NewLedger(10), Write{UID: "a", Time: start, Bytes: 4 << 20}
	ask := func() bool { return ledger.AllowRewrite(w, limits, Reject).Allowed }
	expect(t, "while the stored status stays", pattern(18, ask), "+--------------+++")
}

// For a patch, the API server first shows the hook its cached object, and after a refusal the one in etcd.
func TestALaggingCacheDoesNotStartANewRun(t *testing.T) {
	ledger := NewLedger(10)
	cached := Write{UID: "a", Time: start, Bytes: 4 << 20, StoredStatus: 1, StoredVersion: 100}
	live := Write{UID: "a", Time: start, Bytes: 4 << 20, StoredStatus: 2, StoredVersion: 101}
	ledger.AllowRewrite(cached, limits, Reject)
	expect(t, "with each request seen twice", pattern(8, func() bool {
		ledger.AllowRewrite(cached, limits, Reject)
		return ledger.AllowRewrite(live, limits, Reject).Allowed
	}), "-------+")
}

func TestAWriteAdmittedTwiceIsCountedOnce(t *testing.T) {
	ledger := NewLedger(10)
	var got string
	// Six requests. The second and the fourth meet the version before first, and the fifth meets a still older one.
	for _, version := range []uint64{10, 10, 11, 12, 12, 13, 12, 14, 15} {
		got += pattern(1,
			func() bool { return ledger.CountBytes(Write{UID: "a", Time: start, StoredVersion: version}, false) })
	}
	expect(t, "counted", got, "++-++-+-+")
}

func TestRefusedNoopsCountTowardTheRun(t *testing.T) {
	ledger, w := NewLedger(10), Write{UID: "a", Time: start, Bytes: 4 << 20}
	rewrite, noop := rewrites(ledger, &w), func() bool { return !ledger.RefuseNoop(w, limits) }
	expect(t, "mixed", pattern(1, rewrite)+pattern(10, noop)+pattern(5, rewrite), "+--------------+")
	expect(t, "no-ops alone", pattern(17, noop), "--------------+--")
}

func TestAnObjectLargerThanTheBudgetGetsItsTurn(t *testing.T) {
	w := Write{UID: "a", Time: start, Bytes: 9 << 20}
	ask := rewrites(NewLedger(10), &w)
	expect(t, "at first", pattern(2, ask), "+-")
	w.Time = start.Add(288 * time.Second)
	expect(t, "once refilled", pattern(2, ask), "+-")
}

func TestARetryIsToldFromANewState(t *testing.T) {
	ledger, w := NewLedger(10), Write{UID: "a", Time: start, Bytes: 4 << 20}
	var got string
	for _, state := range []uint32{1, 2, 2, 3, 3} {
		got += pattern(1, func() bool {
			if ledger.AllowRewrite(w, limits, Reject).Allowed {
				return false
			}
			return ledger.Held(w, Reject, state)
		})
	}
	expect(t, "avoided", got, "-+-+-")
}

func TestDryRunsSpendNothing(t *testing.T) {
	ledger, w := NewLedger(10), Write{UID: "a", Time: start, Bytes: 4 << 20, DryRun: true}
	ask := rewrites(ledger, &w)
	expect(t, "dry", pattern(3, ask)+fmt.Sprint(ledger.Size()), "+++0 0")
	w.DryRun = false
	expect(t, "real", pattern(1, ask), "+")
	w.DryRun = true
	expect(t, "dry, once spent", pattern(16, ask), "----------------")
}

func TestEvictionOnlyLetsMoreThrough(t *testing.T) {
	ledger := NewLedger(1)
	a, b := Write{UID: "a", Time: start, Bytes: 4 << 20}, Write{UID: "b", Time: start, Bytes: 4 << 20}
	expect(t, "a, b, a",
		pattern(2, rewrites(ledger, &a))+pattern(1, rewrites(ledger, &b))+pattern(2, rewrites(ledger, &a)), "+-++-")
	if accounts, evictions := ledger.Size(); accounts != 1 || evictions != 2 {
		t.Errorf("%d accounts, %d evictions", accounts, evictions)
	}
}

func TestAClockSetBackCostsOneRefillAtMost(t *testing.T) {
	w := Write{UID: "a", Time: start, Bytes: 1 << 20}
	ask := rewrites(NewLedger(10), &w)
	expect(t, "at first", pattern(5, ask), "++++-")
	w.Time = start.AddDate(-1, 0, 0)
	expect(t, "a year earlier", pattern(1, ask), "-")
	w.Time = w.Time.Add(32 * time.Second)
	expect(t, "one refill later", pattern(2, ask), "+-")
}

// The writer backs off as Fleet does, from 5 ms, and calls are spread at random over the replicas.
func TestTheLastWriteOfAnyBurstLandsWithinTwoMinutes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var longest time.Duration
	for range 3000 {
		replicas := make([]*Ledger, 1+rng.IntN(4))
		for i := range replicas {
			replicas[i] = NewLedger(1)
		}
		shared := limits
		shared.Bytes, shared.BytesPerSecond = 1<<20, 1<<rng.IntN(16)
		w, failures := Write{UID: "a", Time: start, Bytes: 1 << 20, Replicas: len(replicas)}, 0
		try := func() {
			failures++
			if replicas[rng.IntN(len(replicas))].AllowRewrite(w, shared, Reject).Allowed {
				w.StoredStatus, failures = w.StoredStatus+1, 0
			}
		}
		for range 1 + rng.IntN(100) {
			w.Time = w.Time.Add(time.Duration(rng.IntN(500)) * time.Millisecond)
			try()
		}
		lastEvent := w.Time
		for failures > 0 {
			w.Time = w.Time.Add(5 * time.Millisecond << (failures - 1))
			try()
		}
		longest = max(longest, w.Time.Sub(lastEvent))
	}
	if longest > 2*time.Minute || longest < time.Minute {
		t.Errorf("the longest wait was %s; the worst case is 82 s", longest)
	}
}
