package budget

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMillionObjectsOfADeclaredKindStayWithinTheCapacity(t *testing.T) {
	const capacity = 1000
	ledger, spent, roomy := NewLedger(capacity), KindBudget{1, 1}, KindBudget{1 << 40, 1}
	for i := range 1_000_000 {
		w := Write{UID: strconv.Itoa(i), Time: time.Unix(1e9, 0), Bytes: 100, StoredVersion: 1}
		if !ledger.AllowUpdate("Widget", "loop", w, spent, time.Minute) ||
			!ledger.AllowCreate("Widget", w.UID, w, roomy) {
			t.Fatalf("the first write of object %d was refused", i)
		}
	}
	assert.Equal(t, [2]int{capacity, capacity}, [2]int{ledger.clocks.Len(), ledger.created.Len()})
}

func TestAnUpdateThatFailedAfterItWasAllowedMayBeSentAgain(t *testing.T) {
	ledger := NewLedger(10)
	allow := func(version uint64) bool {
		w := Write{UID: "u", Time: time.Unix(1e9, 0), Bytes: 100, StoredVersion: version}
		return ledger.AllowUpdate("Widget", "loop", w, KindBudget{1, 1}, time.Minute)
	}
	assert.Equal(t, []bool{true, true, true, false}, []bool{allow(1), allow(2), allow(2), allow(3)})
}
