package budget

// maxOvercounted bounds the correction, for versions that start again lower after etcd is restored.
const maxOvercounted = 8

// account is one object's state, kept to 56 bytes because there may be 100,000.
type account struct {
	samples, bytes bucket

	// version is the newest stored version seen, and storedStatus its status.
	version, storedStatus uint64
	lastRefused           uint64
	// countedVersion is the newest version on which a write passed.
	countedVersion uint64

	// The refusals in a row, of rewrites and of no-ops.
	refusals, noopRefusals uint8
	// overcounted is how many writes were counted as stored and cannot have been.
	overcounted uint8
}

// see ends a run of refusals once another status is in etcd. Letting a write through does not end it: that write may yet
// fail, and its writer's backoff would then keep doubling. Nor does an older status from an API server's lagging cache.
// This is also how one replica learns that another has ended the run.
func (a *account) see(w Write) {
	if w.StoredVersion < a.version {
		return
	}
	if a.storedStatus != w.StoredStatus {
		a.refusals, a.noopRefusals = 0, 0
	}
	a.version, a.storedStatus = w.StoredVersion, w.StoredStatus
}

func (a *account) mayRefuse(limits Limits) bool {
	return int(a.refusals+a.noopRefusals) < limits.MaxRefusals
}
