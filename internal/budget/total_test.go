package budget

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writer offers an object's progress every so often, and counts what is stored.
type writer struct {
	Write
	every  time.Duration
	stored int64
	state  uint64
}

func (w *writer) offer(ledger *Ledger, limits Limits, action Action) bool {
	w.state++
	allowed := ledger.AllowRewrite(w.Write, limits, action).Allowed
	if allowed {
		w.stored += w.Bytes
		w.StoredVersion++
		w.StoredStatus, w.StoredSummary = w.state, w.state
	}
	return allowed
}

// storm runs the writers for a time, with each call going to one of the replicas at random.
func storm(limits Limits, replicas int, length time.Duration, writers ...*writer) (total int64) {
	rng := rand.New(rand.NewPCG(1, 1))
	var ledgers []*Ledger
	for range replicas {
		ledgers = append(ledgers, NewLedger(1000))
	}
	for at := time.Duration(0); at < length; at += 100 * time.Millisecond {
		for i, w := range writers {
			w.UID, w.Time, w.Replicas = fmt.Sprint(i), start.Add(at), replicas
			if at%w.every == 0 {
				w.offer(ledgers[rng.IntN(replicas)], limits, Defer)
			}
		}
	}
	for _, w := range writers {
		total += w.stored
	}
	return total
}

func TestAllObjectsTogetherKeepToTheFormula(t *testing.T) {
	const length = 10 * time.Minute
	limits := limits
	limits.TotalBytes, limits.TotalBytesPerSecond = 16<<20, 256<<10
	for _, c := range []struct{ objects, size, replicas int64 }{
		{50, 700_000, 1}, {50, 700_000, 3}, {200, 50_000, 1}, {200, 50_000, 2}, {20, 1_400_000, 2},
	} {
		var writers []*writer
		for range c.objects {
			writers = append(writers, &writer{Write: Write{Bytes: c.size}, every: time.Second})
		}
		got := storm(limits, int(c.replicas), length, writers...)
		budget := limits.TotalBytes + limits.TotalBytesPerSecond*int64(length.Seconds())
		floor := c.objects * c.size * (c.replicas + int64(length/limits.Hold()))
		assert.LessOrEqual(t, got, budget+floor, "%+v", c)
		assert.GreaterOrEqual(t, got, budget*8/10, "%+v leaves the budget unused", c)
	}
}

func TestAnotherReplicaDoesNotDoubleAnObjectsBudget(t *testing.T) {
	for _, rate := range []int64{1, 8 << 10, 64 << 10} {
		limits := limits
		limits.Bytes, limits.BytesPerSecond = 512<<10, rate
		stored := func(replicas int) float64 {
			return float64(storm(limits, replicas, time.Hour,
				&writer{Write: Write{Bytes: 700_000}, every: 500 * time.Millisecond}))
		}
		assert.Less(t, stored(2)/stored(1), 1.15, "at %d bytes a second", rate)
	}
}

func TestAHogGetsOnlyWhatOthersLeave(t *testing.T) {
	limits := limits
	limits.Bytes, limits.BytesPerSecond, limits.MaxDelay = 1<<30, 1<<30, 24*time.Hour
	limits.TotalBytes, limits.TotalBytesPerSecond = 1_000_000, 90_000
	hog, other := &writer{Write: Write{Bytes: 50_000}, every: 100 * time.Millisecond},
		&writer{Write: Write{Bytes: 100_000}, every: time.Second}
	modest := &writer{Write: Write{Bytes: 50_000}, every: 5 * time.Second}
	total := storm(limits, 1, 10*time.Minute, hog, other, modest)

	assert.Equal(t, int64(120*50_000), modest.stored, "within its share, every write passes")
	assert.Greater(t, other.stored, int64(600*30_000*9/10), "a third of the budget")
	assert.InEpsilon(t, 1_000_000+600*90_000, total, 0.03)
}

func TestFallingBackRefusesFiveASecondInAll(t *testing.T) {
	ledger, refusals := NewLedger(100), 0
	for i := range 3000 {
		w := &writer{
			Write: Write{UID: fmt.Sprint(i % 50), Time: start.Add(time.Duration(i) * time.Millisecond), Bytes: 4 << 20},
		}
		if !w.offer(ledger, limits, RejectSparingly) {
			refusals++
		}
	}
	assert.Equal(t, 15, refusals)
}

func TestTheBudgetStillAppliesAfterEtcdIsRestored(t *testing.T) {
	for action, most := range map[Action]int{Reject: 10, Defer: 6} {
		ledger, w := NewLedger(10), &writer{Write: Write{UID: "a", Time: start, Bytes: 4 << 20, StoredVersion: 9000}}
		passed := func() (n int) {
			for range 100 {
				w.Time = w.Time.Add(3 * time.Second)
				if w.offer(ledger, limits, action) {
					n++
				}
			}
			return n
		}
		require.LessOrEqual(t, passed(), most)
		w.StoredVersion = 50
		require.LessOrEqual(t, passed(), most)

		for range 3 {
			w.StoredVersion++
			require.True(t, ledger.CountBytes(w.Write, false))
		}
	}
}

func TestReplicasThatCannotKeepToMaxRefusalsSaySo(t *testing.T) {
	limits := limits
	assert.Empty(t, limits.Warnings(3))
	assert.Contains(t, limits.Warnings(15)[0], "none answers 429")
	limits.MaxRefusals = 2
	assert.Contains(t, limits.Warnings(3)[0], "up to 3 refusals")
}
